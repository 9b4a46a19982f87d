# The same URLs and commits as the submodules, for installs that have no .git. `hpca patches check` compares them.
softhebb:
  url: https://github.com/NeuromorphicComputing/SoftHebb
  pin: f4252307633ba38a26ab52504f5fd40352f5a6fd
modular:
  url: https://github.com/Julian-JN/Advancing-the-Biological-Plausibility-and-Efficacy-of-Hebbian-Convolutional-Neural-Networks
  pin: 8e0ce5244b9d6d37841fa4b37174e2ad0e1ec731
