"""Read run folders into the sections of a report."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpca_mode.config.flat_settings import format_value
from hpca_mode.data.sources import RESERVED_NAMES
from hpca_mode.errors import HpcaError
from hpca_mode.report import pooling
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.section import ReportSection, SectionKey
from hpca_mode.runs.folder import RunFolder, find_recorded_folder
from hpca_mode.runs.records import Condition, Record, RunSpec


def find_run_folders(paths: list[Path]) -> list[RunFolder]:
    """Return the run folders at or below the paths, preceded by any bundled results that their studies extend.

    Raises:
        HpcaError: If a path is not a run folder and contains none.
    """
    folders = [folder for path in paths for folder in _find_below(path)]
    bundled = [find_recorded_folder(folder.read_spec().beside) for folder in folders]
    return list(dict.fromkeys([*filter(None, bundled), *folders]))


def _find_below(path: Path) -> list[RunFolder]:
    # The last pattern finds groups of run folders, such as those in results/.
    for pattern in ("run.json", "*/run.json", "*/*/run.json"):
        directories = sorted(file.parent for file in path.glob(pattern))
        if directories:
            return [RunFolder(directory.resolve()) for directory in directories]
    raise HpcaError(f"{path} is not a run folder and does not contain any")


def load_sections(folders: list[RunFolder]) -> list[ReportSection]:
    """Read the folders, and return a section for each group of results that can be compared.

    Runs that differ in their data, split, scale or precision never share a section. If several folders hold the same
    condition, its seeds are pooled.
    """
    builders: list[_SectionBuilder] = []
    for folder in folders:
        for key, results in _read_results(folder).items():
            builder = next((builder for builder in builders if builder.accepts(key, results)), None)
            if builder is None:
                builder = _SectionBuilder(ReportSection(key))
                builders.append(builder)
            builder.add(folder, results)
    return [builder.build() for builder in builders]


def _read_results(folder: RunFolder) -> dict[SectionKey, list[ConditionResult]]:
    run_spec = folder.read_spec()
    records: dict[str, dict[int, Record]] = defaultdict(dict)
    for record in folder.read_records():
        records[record.condition][record.seed] = record

    groups: dict[SectionKey, list[ConditionResult]] = {}
    for name, condition in run_spec.conditions.items():
        key = _make_section_key(run_spec, condition)
        result = ConditionResult(
            name=name,
            condition=condition,
            backend=run_spec.backend,
            folder=folder,
            study=run_spec.study,
            records=records[name],
            tuned=run_spec.tuning.get(name),
            tuned_on_scored_images=key.split == "validation" and condition.tuned_as is not None,
        )
        groups.setdefault(key, []).append(result)
    return groups


def _make_section_key(run_spec: RunSpec, condition: Condition) -> SectionKey:
    # Once they are sorted by content, all copies of a well-known data set give the same images.
    name_is_enough = condition.settings.data.order == "content" and run_spec.data.name in RESERVED_NAMES
    return SectionKey(
        dataset=run_spec.data.name,
        digest="" if name_is_enough else run_spec.data.digest,
        split=condition.settings.data.split,
        scale=run_spec.scale,
        base_scale=run_spec.base_scale,
        changes=", ".join(f"{key}={format_value(value)}" for key, value in sorted(run_spec.changes.items())),
        precision=run_spec.precision,
    )


@dataclass
class _SectionBuilder:
    """Collects the results of one section from several folders, and then pools their trials."""

    section: ReportSection
    #: For each condition's name, the result from each folder that holds it.
    results_by_name: dict[str, list[ConditionResult]] = field(default_factory=dict)

    def accepts(self, key: SectionKey, results: list[ConditionResult]) -> bool:
        """Return whether the results belong here. A name must mean the same condition and backend in every folder."""
        if key != self.section.key:
            return False
        for result in results:
            if result.name not in self.results_by_name:
                continue
            existing = self.results_by_name[result.name][0]
            if not existing.condition.is_same_trial(result.condition) or existing.backend != result.backend:
                return False
        return True

    def add(self, folder: RunFolder, results: list[ConditionResult]) -> None:
        """Add a folder's results, with the comparisons that its study asks for and the labels of its scored images."""
        run_spec = folder.read_spec()
        self.section.useful_gain = run_spec.useful_gain
        for family, pairs in run_spec.compare.items():
            known_pairs = self.section.planned_pairs.get(family, [])
            self.section.planned_pairs[family] = list(dict.fromkeys([*known_pairs, *pairs]))

        trials = [record for result in results for record in result.finished_trials]
        for digest in {record.ridge.scored for record in trials if record.ridge}:
            self.section.scored_images[digest] = folder.read_scored(digest)
        for result in results:
            self.results_by_name.setdefault(result.name, []).append(result)

    def build(self) -> ReportSection:
        """Merge the results that have the same name, leaving out the trials of the other version."""
        trials = {}
        for name, results in self.results_by_name.items():
            records = [record for result in results for record in result.records.values()]
            trials[name] = pooling.ConditionTrials(results[0].settings, records)

        for name, version in pooling.choose_versions(trials).items():
            results = self.results_by_name[name]
            kept, left_out = pooling.pool_trials(trials[name], version)
            # The pictures and the tuning must come from a folder whose trials are used.
            source = next((result for result in results if result.version == version), results[0])
            self.section.results[name] = replace(source, records=kept, left_out=left_out)
        return self.section
