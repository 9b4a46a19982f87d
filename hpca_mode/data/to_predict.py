# SHIM
from hpca_mode.data.prediction import InputFormat, PredictionImages, read_prediction_images

Intake = InputFormat
ToPredict = PredictionImages
read_to_predict = read_prediction_images
