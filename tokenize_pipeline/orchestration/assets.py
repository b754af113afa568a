"""An asset for each step of the graph. It builds the step, and fails for the languages that failed there."""

import warnings
from collections.abc import Generator, Iterator
from typing import Any, cast

import dagster as dg

from tokenize_pipeline.orchestration import internals
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.checks import check_specs
from tokenize_pipeline.orchestration.metadata import code_version
from tokenize_pipeline.orchestration.session import Errors, Event, Session, failure
from tokenize_pipeline.steps.graph import upstream_of
from tokenize_pipeline.steps.outcomes import by_language


def build_assets(catalog: Catalog) -> list[dg.AssetsDefinition]:
    partitions = dg.StaticPartitionsDefinition(catalog.languages)
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # Backfill policies.
        return [_build_asset(catalog, name, partitions) for name in catalog.steps]


def _build_asset(catalog: Catalog, name: str, partitions: dg.PartitionsDefinition) -> dg.AssetsDefinition:
    step = catalog.steps[name]

    @dg.asset(
        key=catalog.keys[name],
        description=step.description,
        deps=[catalog.keys[parent] for parent in step.inputs],
        partitions_def=None if step.is_shared else partitions,
        backfill_policy=dg.BackfillPolicy.single_run(),
        code_version=code_version(catalog.config, name),
        check_specs=check_specs(catalog, name),
        group_name=catalog.resource,
        required_resource_keys={catalog.resource},
        op_tags={"dagster/priority": -list(catalog.steps).index(name)},  # Steps that need not wait keep their order.
        dagster_type=cast(dg.DagsterType, dg.Nothing),  # The results are in our store, not an I/O manager's.
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        session = getattr(context.resources, catalog.resource)
        try:
            yield from _materialize(context.op_execution_context, session, name)
        except (Exception, KeyboardInterrupt) as error:
            session.crash = session.crash or (None if isinstance(error, dg.Failure) else error)
            raise

    return asset


def _materialize(context: dg.OpExecutionContext, session: Session, name: str) -> Iterator[Any]:
    catalog, partitions = session.catalog, session.partitions
    running, backfill = internals.executing_assets(context), internals.backfill_targets(context)
    steps = tuple(step for step, key in catalog.keys.items() if key in running)
    graph = session.open(context, session.options.request(steps, partitions))
    if name not in graph.steps:  # The run's overrides load a tokenizer.
        yield internals.silent_output()
        return
    for step in upstream_of(graph.steps, name):  # What no other step or run will report.
        if step in catalog.steps and step not in {*steps, *session.reported} and catalog.keys[step] not in backfill:
            yield from session.build(context, step)
    own = session.build(context, name, [None] if catalog.steps[name].is_shared else partitions)
    yield from _with_check_outputs(own, check_specs(catalog, name))

    errors = session.errors(name)
    later = [step for step in steps if name in upstream_of(catalog.steps, step)]
    is_none_left = len(errors) == len(graph.run.languages)
    goes_on = bool(later) and not is_none_left
    if errors and not goes_on:
        for step in later:
            session.plan(context, step, errors)
        errors |= yield from _finish_backfill(context, session, name, backfill, errors)
    if name == steps[-1]:
        session.close()  # Assets of the user's that follow in the same run need no lock of ours.
    fails = bool(errors.keys() - session.blamed) or is_none_left
    if fails and goes_on and not internals.goes_on_after_failure(context):
        context.log.error("\n".join(by_language(errors)))  # To fail here would stop every language.
        fails = False
    if goes_on or not fails:
        yield internals.silent_output()
    if fails:
        session.blamed.update(errors)
        raise failure(errors)


def _finish_backfill(
    context: dg.OpExecutionContext, session: Session, name: str, backfill: dict[dg.AssetKey, set[str]], errors: Errors
) -> Generator[Event, None, Errors]:
    """Once a language fails before a shared step, a backfill gives up all that follows. So this run builds that."""
    catalog, languages = session.catalog, backfill.get(session.catalog.keys[name], set())
    rest = [step for step, key in catalog.keys.items() if key in backfill and name in upstream_of(catalog.steps, step)]
    if not any(catalog.steps[step].is_shared for step in rest) or languages <= errors.keys():
        return {}
    context.log.info(
        f"The backfill stops at this failure, so this run builds {', '.join(rest)} for the other languages."
    )
    session.close()
    session.open(context, session.options.request(tuple(rest), sorted(languages)))
    found: Errors = {}
    for step in rest:
        session.plan(context, step, sorted(languages))
        yield from session.build(context, step)
        found |= session.errors(step)
    return found


def _with_check_outputs(events: Iterator[Event], specs: list[dg.AssetCheckSpec]) -> Iterator[Any]:
    """Each of an asset's own checks is an output of its op, which must be given even if there is no result."""
    left = {spec.name: spec for spec in specs}
    for event in events:
        if isinstance(event, dg.AssetMaterialization):
            yield event
        else:
            name = left.pop(event.check_name).name
            yield dg.AssetCheckResult(check_name=name, passed=event.passed, metadata=event.metadata)
    yield from (dg.Output(None, spec.get_python_identifier()) for spec in left.values())
