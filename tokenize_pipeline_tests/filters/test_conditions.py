"""What a condition may be, and what it gives."""

import duckdb
import pyarrow as pa
import pytest

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.filters import conditions
from tokenize_pipeline.filters.conditions import evaluate, parse_condition

TABLE = pa.table(
    {
        "n": [1, 5, None],
        "a.b": ["x", "y", "y"],
        "tags": [["p"], [], ["q", "p"]],
        "day": ["2020-01-01", "2024-05-05", None],
        "raw": ['{"k": 1}', '{"k": 2}', None],
    }
)


@pytest.mark.parametrize(
    ("text", "fields", "answers"),
    [
        ("n >= 3 -- the good ones", ["n"], [0, 1, 0]),
        ("NOT n >= 3", ["n"], [1, 0, 0]),
        ("coalesce(n, 9) > 3 AND a.b = 'y'", ["a.b", "n"], [0, 1, 1]),
        ("\"a.b\" IN ('x', 'it''s')", ["a.b"], [1, 0, 0]),
        ("len(list_filter(tags, lambda t: t <> 'p')) > 0", ["tags"], [0, 0, 1]),
        ("year(day::DATE) > 2021", ["day"], [0, 1, 0]),
        ("(raw ->> 'k') = '2'", ["raw"], [0, 1, 0]),
        ("regexp_matches(a.b, '^\\w$') AND md5_number_lower(n::VARCHAR) % 1 = 0", ["a.b", "n"], [1, 1, 0]),
        ("hour(to_timestamp(n)) = 0", ["n"], [1, 1, 0]),
        ("true", [], [1, 1, 1]),
    ],
)
def test_a_condition_names_its_fields_and_null_is_false(text, fields, answers):
    condition = parse_condition(text)
    assert (list(condition.fields), evaluate(condition, TABLE).tolist()) == (fields, answers)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("uuid()::VARCHAR < '8'", "uses uuid"),
        ("day::DATE < NOW()", "uses now"),
        ("day::DATE < current_date", "uses current_date"),
        ("day::DATE < ago(INTERVAL 1 YEAR)", "uses ago"),
        ("age(day::TIMESTAMP) > INTERVAL 1 YEAR", "uses age"),
        ("n > avg(n)", "aggregate"),
        ("unnest(tags) = 'p'", "UNNEST"),
        ("row_number() OVER () < 9", "a window function"),
        ("n IN (SELECT n FROM 'list.csv')", "a subquery"),
        ("n > 1 FROM 'list.csv'", "more than one condition"),
        ("n > 1; SELECT 2", "more than one condition"),
        ("n > 1 LIMIT 1", "more than one condition"),
        ("n > 1, n < 3", "more than one condition"),
        ("n > N", "differ only in case"),
    ],
)
def test_a_condition_that_depends_on_more_than_its_record_is_refused(text, message):
    with pytest.raises(PipelineError, match=message):
        evaluate(parse_condition(text), TABLE)


def test_the_database_can_neither_read_a_file_nor_be_unlocked(tmp_path):
    (tmp_path / "list.csv").write_text("n\n1\n")
    with pytest.raises(duckdb.PermissionException):
        conditions._ask(f"SELECT * FROM read_csv('{tmp_path}/list.csv')")
    with pytest.raises(duckdb.Error, match="locked"):
        conditions._ask("SET autoload_known_extensions = true")
