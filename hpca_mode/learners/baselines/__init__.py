"""The baselines `pixels` and `pretrained`: fixed features to set beside learned ones. They get no verdict."""
