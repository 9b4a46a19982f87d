from hpca_mode.layers.rule_runner import RuleRunner  # SHIM

Plasticity = RuleRunner
