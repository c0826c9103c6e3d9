"""Segmenters: training on any mix of datasets, tiled prediction, inspection and ONNX export."""

from scratchforge.segment.config import TrainSettings
from scratchforge.segment.onnx import export_onnx
from scratchforge.segment.prediction import predict
from scratchforge.segment.pretraining import pretrain
from scratchforge.segment.segmenter import Segmenter
from scratchforge.segment.trainer import train

__all__ = ["Segmenter", "TrainSettings", "export_onnx", "predict", "pretrain", "train"]
