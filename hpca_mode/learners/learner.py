"""`Learner`, the class that users subclass to run a whole model of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from hpca_mode.config.base import Shape
from hpca_mode.learners.options import validate_options


@dataclass(frozen=True)
class Trial:
    """What a learner can know about the trial that it runs in. It is available as `self.trial` from `build` on.

    Attributes:
        condition: The name under which the result is recorded, such as `mine` or `mine-matched`. A run also builds
            throwaway copies of a learner, for example to count operations. Their condition is empty, so test it before
            you log anything.
        seed: The trial's seed.
        control: `"none"`, `"matched"` or `"blind"` in a control, and otherwise None.
        steps: The number of calls that `learn` will get. A copy that is built before the data is known gets the
            default.

    Example:
        Fit a learning rate schedule to the length of the trial:

        >>> import torch
        >>> import hpca_mode
        >>> class Annealed(hpca_mode.Learner):
        ...     def build(self, shape, classes):
        ...         self.layer = torch.nn.Conv2d(shape[0], 8, 3)
        ...         self.optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        ...         self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, self.trial.steps)
        >>> learner = Annealed()
        >>> learner.trial  # Outside a run, it has the defaults.
        Trial(condition='', seed=0, control=None, steps=1000)
    """

    condition: str = ""
    seed: int = 0
    control: str | None = None
    steps: int = 1000


class Learner(nn.Module):
    """A whole model with its own way to learn. Subclass it, and write `build`, `features` and `learn`.

    Annotated class attributes with a default are the learner's options. A study sets them, and their types are checked.

    A run calls your methods as your own training loop would, and ends with the same weights. Mixed precision,
    `autograd.grad`, lazy modules and `torch.compile` all work. The run moves the module to the device, calls `train()`
    once, and leaves in eval mode any submodule that `build` put there. It seeds the global random generators for each
    epoch.

    A subclass can define two more methods. This class does not, so that both names stay free for attributes.

    `synapses(self)`
        Return the tensors that learning changes, in a dictionary by name, each with a row for each unit. The controls
        overwrite these, and nothing else, after every step. Return the stored tensors or views of them, never copies.

        Without this method, the synapses are the parameters, and the persistent floating-point buffers that are
        matrices and whose shape does not depend on the batch. They are found after a first forward pass. A running
        statistic of the shape 1×C×1×1 counts as a vector, and is no synapse. Define the method if your weights have a
        column for each unit, if they lie outside the `state_dict`, or if a matrix holds only statistics, as a mean
        image does.
    `predict(self, images)`
        Return the method's own class scores, N×classes. Their accuracy is reported as the evaluation `own`.

    A saved model holds the `state_dict` and the synapses, so a trial fails if an image's features depend on anything
    else. A checkpoint adds gradients, train and eval modes, random generators, any object with a `state_dict`, and
    attributes that are made of numbers, arrays and tensors, in your own helper objects too.

    Args:
        **options: Values for the learner's options. The others keep their defaults.

    Attributes:
        supervised: Set it to True if `learn` reads the labels. The results are then marked as supervised.
        views: The number of views of each batch that `learn` takes. The first is the batch itself, and the setting
            `hebbian.views` says how the others are made.
        stochastic: Set it to True if `features` draws random numbers. The run then seeds the global generators of
            torch, NumPy and Python for each batch, in the same way for the learner and its controls.
        trial: The condition, seed, control and number of steps, as a :class:`Trial`. It is set before `build` is
            called.

    Raises:
        HpcaError: If an option is unknown, or its value does not fit its type.

    Example:
        >>> import math
        >>> import torch
        >>> import hpca_mode
        >>> class Autoencoder(hpca_mode.Learner):
        ...     width: int = 16
        ...
        ...     def build(self, shape, classes):
        ...         self.encoder = torch.nn.Linear(math.prod(shape), self.width)
        ...         self.optimizer = torch.optim.Adam(self.parameters(), lr=1e-3)
        ...
        ...     def features(self, images):
        ...         return [self.encoder(images.flatten(1)).relu()]
        ...
        ...     def learn(self, views, labels):
        ...         images = views[0]
        ...         reconstruction = self.features(images)[0] @ self.encoder.weight
        ...         loss = torch.nn.functional.mse_loss(reconstruction, images.flatten(1))
        ...         self.optimizer.zero_grad()
        ...         loss.backward()
        ...         self.optimizer.step()
        ...         return {"loss": loss}

        A study names the class, as in `learner: {name: "mine.py:Autoencoder", width: 8}`. You can also try it by hand:

        >>> learner = Autoencoder(width=8)
        >>> learner.build((3, 4, 4), classes=10)
        >>> images = torch.rand(5, 3, 4, 4)
        >>> list(learner.learn([images], labels=None))
        ['loss']
        >>> learner.features(images)[-1].shape
        torch.Size([5, 8])
    """

    supervised: ClassVar[bool] = False
    views: ClassVar[int] = 1
    stochastic: ClassVar[bool] = False
    trial: Trial = Trial()

    def __init__(self, **options: Any) -> None:
        super().__init__()
        vars(self).update(validate_options(type(self), options))

    def build(self, shape: Shape, classes: int) -> None:
        """Make the modules and their optimizers.

        The run has seeded torch, and moves the module to its device afterwards. Every seed and control needs its own
        modules, so take a `copy.deepcopy` of a model that exists already.

        Args:
            shape: The (C, H, W) of the images.
            classes: The number of classes.

        Example:
            >>> import torch
            >>> import hpca_mode
            >>> class Small(hpca_mode.Learner):
            ...     def build(self, shape, classes):
            ...         self.layer = torch.nn.Conv2d(shape[0], 8, kernel_size=3)
            ...         self.optimizer = torch.optim.Adam(self.parameters())
            >>> learner = Small()
            >>> learner.build((3, 32, 32), classes=10)
            >>> learner.layer.weight.shape
            torch.Size([8, 3, 3, 3])
        """
        raise NotImplementedError

    def features(self, images: Tensor) -> Sequence[Tensor]:
        """Return the output of each layer.

        The run calls this in eval mode, with gradients only if it needs them, and undoes anything that it changes in
        the `state_dict` or the synapses. Unless the learner is `stochastic`, an image's features must depend neither
        on chance nor on the other images in the batch.

        Args:
            images: A batch of preprocessed images, N×C×H×W.

        Returns:
            A list with one tensor for each layer, lowest first, each N×C×H×W or N×F. The readout takes the last.
            A run raises an error if a layer below the last has its channels last, or if a later in-place operation
            overwrites it.

        Example:
            >>> import torch
            >>> import hpca_mode
            >>> class TwoLayers(hpca_mode.Learner):
            ...     def build(self, shape, classes):
            ...         self.lower = torch.nn.Conv2d(shape[0], 4, kernel_size=3)
            ...         self.upper = torch.nn.Conv2d(4, 8, kernel_size=3)
            ...
            ...     def features(self, images):
            ...         hidden = self.lower(images).relu()
            ...         return [hidden, self.upper(hidden).relu()]
            >>> learner = TwoLayers()
            >>> learner.build((3, 8, 8), classes=10)
            >>> [tuple(output.shape) for output in learner.features(torch.rand(2, 3, 8, 8))]
            [(2, 4, 6, 6), (2, 8, 4, 4)]
        """
        raise NotImplementedError

    def learn(self, views: list[Tensor], labels: Tensor | None) -> Any:
        """Take one learning step. This is the body of your training loop.

        The controls run it too, on the real images, and then overwrite the synapses.

        Args:
            views: A list of as many views of one batch as the class attribute `views` asks for, each N×C×H×W. They
                are copies, which you may change in place.
            labels: The class of each image, as N integers, or None unless the learner is `supervised`.

        Returns:
            None, or a dictionary of single numbers, which the report plots against the number of images seen.
            An example is `{"loss": loss}`. A number by itself is taken as the loss.

        Example:
            Competitive learning, in which the nearest unit moves towards each image:

            >>> import math
            >>> import torch
            >>> import hpca_mode
            >>> class Competitive(hpca_mode.Learner):
            ...     def build(self, shape, classes):
            ...         self.register_buffer("weight", torch.rand(4, math.prod(shape)))
            ...
            ...     def learn(self, views, labels):
            ...         pixels = views[0].flatten(1)
            ...         distances, winners = torch.cdist(pixels, self.weight).min(dim=1)
            ...         self.weight.index_add_(0, winners, 0.1 * (pixels - self.weight[winners]))
            ...         return {"distance": distances.mean()}
            >>> learner = Competitive()
            >>> learner.build((1, 4, 4), classes=10)
            >>> views = [torch.ones(2, 1, 4, 4)]
            >>> first = learner.learn(views, labels=None)
            >>> second = learner.learn(views, labels=None)
            >>> bool(second["distance"] < first["distance"])
            True
        """
        raise NotImplementedError
