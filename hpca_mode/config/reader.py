# SHIM
from hpca_mode.config.yaml_reader import parse_yaml, read_yaml

parse = parse_yaml
read = read_yaml
