from hpca_mode.cli import main

if __name__ == "__main__":
    main()
