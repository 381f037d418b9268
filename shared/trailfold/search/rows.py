"""A batch's rows as one index needs them: under its field names, and fitting its types."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping

from trailfold.changes.batch import Batch
from trailfold.changes.position import NOWHERE
from trailfold.changes.values import MisfitError
from trailfold.search.fit import choose_fitter
from trailfold.search.index import Index
from trailfold.search.mappings import Column
from trailfold.search.names import field_name


class FittedRows:
    def __init__(
        self,
        batch: Batch,
        index_for: Callable[[Mapping[str, Column]], Index],
        joined: Container[str] = (),
        name_of: Callable[[str], str] = field_name,
    ) -> None:
        """`joined` holds the fields that views find rows by."""
        self._batch = batch
        self.states = dict(batch.rows)
        """Shared with the batch: replace a state, never change it."""
        self.misfits: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By key and column, why a value cannot be stored."""

        names = {column: name_of(column) for column in batch.columns}
        images = [state.values for state in batch.rows.values()]
        columns = {
            name: Column(
                values=[value for image in images if (value := image.get(column)) is not None],
                declared=batch.declared_type(column) or batch.types.get(column),
                is_key=column in batch.key,
                is_joined=name in joined,
                by_user=batch.declared_type(column) is not None,
            )
            for column, name in names.items()
        }
        fields = index_for(columns).fields
        for column, name in names.items():
            self._fit(column, fields.get(name, {}), columns[name])
        if any(column != name for column, name in names.items()):
            self.states = {key: state.renamed(names) for key, state in self.states.items()}

    def _fit(self, column: str, field: dict[str, object], sample: Column) -> None:
        if (fit := choose_fitter(field, sample.values)) is None:
            return
        for key, state in self.states.items():
            if (value := state.values.get(column)) is None:
                continue
            try:
                fitted = fit(value)
            except MisfitError as misfit:
                self.misfits[key][column] = (
                    f"the value of {column} {misfit}, and its field is {field['type']}. "
                    "Correct the value, or declare the column's type and run `trailfold rebuild`"
                )
                continue
            if fitted is not value:
                if state is self._batch.rows[key]:
                    self.states[key] = state.above(NOWHERE)
                self.states[key].values[column] = fitted
