format: 2
description: How many directions ZCA may whiten, when 1,000 images have 3,072 values each.
seeds: 3
settings:
  benchmark: modular
  data.split: validation
  data.validation_share: 0.04
  data.train_images: 1000
conditions:
  no-limit: {zca_images: 0}
  images-2: {reference: no-limit, zca_images: 2}
  images-4: {reference: no-limit, zca_images: 4}
  images-10: {reference: no-limit, zca_images: 10}
  images-20: {reference: no-limit, zca_images: 20}
