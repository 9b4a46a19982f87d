"""A plan and its data → what run.json holds."""

from functools import lru_cache
from typing import Any

import torch

from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import HpcaError
from hpca_mode.migrations.runs import whole_file_digest
from hpca_mode.plugins import own_rules
from hpca_mode.runs.backends import upstream_changes
from hpca_mode.runs.environment import describe_environment
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.records import Condition, DataFacts, RunSpec, Tuned
from hpca_mode.runs.resume import asked_for
from hpca_mode.runs.worker_context import WorkerContext


class Manifests:
    def __init__(self, plan: Plan, launch: WorkerContext, data: Dataset, device: torch.device) -> None:
        self.plan, self.launch, self.data, self.device = plan, launch, data, device
        self._upstream_changes = lru_cache(upstream_changes)

    def condition(self, settings: Settings, **more: Any) -> Condition:
        data, library, first = self.launch.data(settings.data), self.launch.library, settings.choices[0]
        code, earlier_code = library.code(settings.own_code), []
        if code:
            earlier_code.append(library.code(settings.own_code, own_rules.file_digest))
        elif self.plan.backend == "vendor":
            code = self._upstream_changes(settings.benchmark)
        if first.own and first.name not in library.given:
            earlier_code.append(whole_file_digest(own_rules.source_of(first.name, library.home(first.name))))
        outline = self.launch.outline(settings)
        return Condition(
            settings=settings,
            dataset=data.name,
            code=code,
            earlier_code=tuple(earlier_code),
            images=data.digest,
            majority_rate=data.majority_rate,
            duplicates=data.duplicates,
            depth=outline.depth,
            matrices=len(outline.matrices),
            **more,
        )

    def _stand_in(self, name: str) -> str:
        """For a condition that is not run: one that is, and that comes out the same."""
        plan, folder = self.plan, self.launch.folder
        if name in plan.names or name not in plan.study.names() or plan.study.tuned_as(name):
            return name
        if folder.begun and name in folder.manifest().conditions:
            return name
        try:
            wanted = plan.study.resolve(name, plan.context).settings
        except HpcaError:  # These flags do not fit it.
            return name
        return next((other for other, settings in plan.conditions.items() if settings == wanted), name)

    def of(self, names: list[str], tuning: dict[str, Tuned] | None = None) -> RunSpec:
        """Of these conditions, with the values that `tuning` chose."""
        plan, study, folder, data = self.plan, self.plan.study, self.launch.folder, self.data
        chosen = {name: tuned.best.values for name, tuned in (tuning or {}).items()}
        conditions: dict[str, Condition] = {}
        stored_choices = folder.manifest().chosen if folder.begun else {}
        for name in names:
            settings, tuned_as, reference = plan.conditions[name], study.tuned_as(name), study.reference(name)
            if tuned_as in chosen and not (name in plan.begun and stored_choices.get(tuned_as) == chosen[tuned_as]):
                settings = study.resolve(name, plan.context, chosen[tuned_as]).settings
            is_plain_control = study.control_of(name) == "plain" and not plan.request.only
            if is_plain_control and reference in conditions and not conditions[reference].settings.whitens:
                continue  # Tuning chose no whitening.
            conditions[name] = self.condition(
                settings,
                reference=reference and self._stand_in(reference),
                title=study.title(name),
                tuned_as=tuned_as,
                asked=asked_for(study, name, plan.context, chosen),
                seeds=plan.seeds,
            )
        return RunSpec(
            study=study.name,
            scale=plan.scale,
            base_scale=plan.request.scale,
            changes=plan.changes,
            data=DataFacts(
                name=data.name,
                digest=data.digest,
                protocol=data.protocol,
                classes=list(data.classes),
                shape=data.train.shape,
                side=plan.source.side,
                reading=plan.request.reading,
                pixel_range=str(data.scale),
            ),
            backend=plan.backend,
            precision=plan.precision,
            conditions=conditions,
            compare={
                family: [(self._stand_in(a), self._stand_in(b)) for a, b in pairs]
                for family, pairs in study.compare.items()
            },
            useful_gain=study.useful_gain,
            evaluate=list(self.launch.points),
            tuning=tuning or {},
            chosen=chosen,
            beside=plan.beside.path.name if plan.beside and plan.beside != folder else None,
            environment=describe_environment(self.device),
        )
