"""Writes a trained model to a file that plain PyTorch or ONNX Runtime runs, without this package."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from hpca_mode import fastpaths
from hpca_mode.errors import HpcaError, import_extra
from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.learners.adapter import LearnerAdapter
from hpca_mode.learners.base import CPU
from hpca_mode.support.files import write_atomically
from hpca_mode.support.seeding import make_generator
from hpca_mode.training.encoder import Encoder

SUFFIXES = (".pt2", ".onnx")
_TRACED_BATCH_SIZE = 3
#: The file is compared with the model at these batch sizes before it is written.
_CHECKED_BATCH_SIZES = (1, 5)
#: The largest difference in a class score that counts as rounding, as a share of the largest score.
_TOLERANCE = 1e-3

#: The content of a file, and a function from images to class scores that runs that content.
_Exported = tuple[bytes, Callable[[Tensor], Tensor]]


class _FrozenModel(nn.Module):
    """Pixels to class scores. Whatever does not depend on the images is computed here, and not in the traced graph."""

    def __init__(self, encoder: Encoder, head: ReadoutHead) -> None:
        super().__init__()
        self.preprocessing = encoder.preprocessing
        self.network = encoder.learner
        self.readout = head
        self._extract = encoder.make_differentiable_extractor()
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        features = self._extract(images)
        if self.readout.hidden is not None:
            features = nn.functional.gelu(self.readout.hidden(features))
        return self.readout.output(features)


def export_model(encoder: Encoder, head: ReadoutHead, classes: Sequence[str], path: Path) -> None:
    """Write the model in float32, in the format that the path's suffix names.

    Raises:
        HpcaError: If the suffix is unknown, if the model cannot be traced, or if the file would give other scores.
    """
    if path.suffix not in SUFFIXES:
        raise HpcaError(f"{path} must end in .pt2 (for PyTorch) or .onnx (for ONNX Runtime)")
    if isinstance(encoder.learner, LearnerAdapter) and encoder.learner.module.stochastic:
        raise HpcaError(f"the learner {encoder.learner.name} is stochastic, and no exported file can repeat its draws")
    serialize = _serialize_program if path.suffix == ".pt2" else _serialize_onnx

    with torch.no_grad(), fastpaths.disabled():
        model = _FrozenModel(_copy_to_cpu(encoder), deepcopy(head).cpu())
        generator = make_generator(0, "export")
        example = torch.rand(_TRACED_BATCH_SIZE, *encoder.shape, generator=generator)
        batches = [torch.rand(size, *encoder.shape, generator=generator) for size in _CHECKED_BATCH_SIZES]
        expected_scores = [model(images) for images in batches]
        with _quietly(), _explaining_failure(path):
            content, run = serialize(_trace(model, example), json.dumps(list(classes)))
            actual_scores = [run(images) for images in batches]

    for actual, expected in zip(actual_scores, expected_scores, strict=True):
        if actual.shape != expected.shape or not (actual - expected).abs().max() <= _TOLERANCE * expected.abs().max():
            raise HpcaError(f"{path} is not written, because it gives other scores than the model does")
    write_atomically(path, content)


def _copy_to_cpu(encoder: Encoder) -> Encoder:
    """Return a copy of the encoder that computes on the CPU in float32."""
    network = encoder.learner.from_context(replace(encoder.learner.context, device=CPU, dtype=torch.float32))
    network.load_model_state({name: tensor.cpu() for name, tensor in encoder.learner.model_state().items()})
    return replace(
        encoder,
        preprocessing=deepcopy(encoder.preprocessing).cpu(),
        learner=network,
        device=CPU,
        precision="float32",
        scaling={name: tensor.cpu() for name, tensor in encoder.scaling.items()},
    )


def _trace(model: nn.Module, example: Tensor) -> torch.export.ExportedProgram:
    program = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim("batch")},), strict=False)
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)  # It holds the paths of this machine.
    return program


def _serialize_program(program: torch.export.ExportedProgram, classes: str) -> _Exported:
    file = io.BytesIO()
    torch.export.save(program, file, extra_files={"classes": classes})
    content = file.getvalue()
    return content, torch.export.load(io.BytesIO(content)).module()


def _serialize_onnx(program: torch.export.ExportedProgram, classes: str) -> _Exported:
    import_extra("onnxscript", extra="onnx", purpose="exporting to ONNX")
    runtime = import_extra("onnxruntime", extra="onnx", purpose="exporting to ONNX")
    converted = torch.onnx.export(program, input_names=["images"], output_names=["scores"], dynamo=True, verbose=False)
    assert converted is not None
    converted.model.metadata_props["classes"] = classes
    for node in converted.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold the paths of this machine.
    content = converted.model_proto.SerializeToString()
    options = runtime.SessionOptions()
    options.log_severity_level = 3  # Errors only.
    session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def run(images: Tensor) -> Tensor:
        (scores,) = session.run(None, {"images": images.numpy()})
        return torch.from_numpy(scores)

    return content, run


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporters' warnings and logs, which are about their own internals."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled_level)


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except HpcaError:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0].removesuffix(".")
        raise HpcaError(
            f"the model cannot be exported as {path.suffix}: {reason}. If its code is yours, it must work under "
            "torch.export at any batch size: write `images.shape[0]` for `len(images)`, and do not branch on values"
        ) from error
