"""From what a user passes to a call, to its `EvidenceReader`."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.io.groups import groups_of
from tensorsdp.io.readings import Schema, open_readings
from tensorsdp.io.readings.guards import check_single_cases
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.candidates import Candidates
from tensorsdp.tasks.observing.cases import require_known

Likelihoods = Mapping[str, ArrayLike] | None
Errors = Literal["raise", "mark"]


class Opener:
    def __init__(self, spec: QuerySpec) -> None:
        self._spec = spec
        self.schema = Schema(
            spec.readable,
            spec.rule.contested or spec.rule.variables,
            spec.observed,
            spec.ignore,
            spec.titles,
            unknowable=tuple(spec.rule.unknowable.items()),
            aliases=tuple(spec.inspections.items()),
            missing=spec.missing,
            contested=spec.rule.contested,
            sensors=tuple(sensor.name for sensor in spec.sensors),
            groups=None if spec.promise is None else spec.promise.groups,
        )

    def rows(
        self,
        readings: Any,
        likelihoods: Likelihoods,
        log_likelihoods: Likelihoods,
        errors: Errors = "raise",
        tests: Collection[str] = (),
        past_cases: bool = False,
        in_groups: bool = False,
    ) -> EvidenceReader:
        """`tests` and `past_cases` are as for the reader. `in_groups` gives each row a promise's group."""
        soft = likelihoods is not None or log_likelihoods is not None
        errors = "mark" if self._spec.forgives_bad_cells else errors
        groups = groups_of(self._spec) if in_groups else None
        table = open_readings(readings, self.schema, errors, allow_no_evidence=soft)
        return EvidenceReader(
            self._spec, table, errors == "raise", likelihoods, log_likelihoods, tests, past_cases, groups
        )

    def live_rows(
        self,
        readings: Any,
        tests: Candidates,
        errors: Errors,
        soft: tuple[Likelihoods, Likelihoods] = (None, None),
    ) -> EvidenceReader:
        reader = self.rows(readings, *soft, errors, tests.variables, in_groups=True)
        require_known(self._spec, reader)
        return reader

    def past_cases(
        self,
        cases: Any,
        tests: Candidates,
        errors: Errors,
        soft: tuple[Likelihoods, Likelihoods] = (None, None),
    ) -> EvidenceReader:
        reader = self.rows(cases, *soft, errors, tests.variables, past_cases=True, in_groups=True)
        check_single_cases(reader.readings.counts, reader.readings.offset)
        require_known(self._spec, reader)
        return reader
