"""What the settings need to know about rules, learners and networks, whose code lies in higher packages."""

from typing import Any, NamedTuple, Protocol

from hpca_mode.config.layers import LayerSettings, LearnerChoice, RuleChoice
from hpca_mode.config.settings import Settings


class RuleOptions(NamedTuple):
    """The names of a rule's options."""

    names: frozenset[str]
    #: The options that the rule takes from keys such as `hebbian.temperature`, which serve several rules.
    shared: frozenset[str]


class NetworkClass(Protocol):
    """What a network's class requires of the settings, and which of them it ignores."""

    @property
    def unused_keys(self) -> tuple[str, ...]:
        """The condition keys that it ignores."""

    def validate(self, settings: Settings) -> None:
        """Raise HpcaError if it cannot run with these settings."""


class LayerNetworkClass(Protocol):
    """What the class of a network that trains a list of layers requires of each layer."""

    @property
    def fixed_fields(self) -> dict[str, Any]:
        """The values that it gives to fields of every layer, whatever the study says."""

    def unused_layer_fields(self, layer: LayerSettings) -> set[str]:
        """Return the fields of this layer that it ignores."""


class MethodLookup(Protocol):
    """A lookup of rules, learners and networks by name. `plugins.registry.Registry` implements it."""

    def rule_options(self, name: str) -> RuleOptions:
        """Return the options that the rule takes."""

    def choose_rule(self, name: str, options: dict[str, Any]) -> RuleChoice:
        """Validate the rule's options and fill in their defaults, or raise HpcaError."""

    def choose_learner(self, name: Any, options: dict[str, Any]) -> LearnerChoice:
        """Validate the learner's options and fill in their defaults, or raise HpcaError."""

    def layer_network_class(self, name: str) -> LayerNetworkClass:
        """Return the network with this name in `builtin_names.LAYER_NETWORKS`."""

    def network_class(self, settings: Settings) -> NetworkClass:
        """Return the network that runs the condition's learner or its list of layers."""
