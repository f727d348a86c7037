"""The plan and the cost of studies that are not run, for `llmrl check`."""

from llmrl.core.errors import BadInput, Halt, NoKey
from llmrl.core.spec import Spec
from llmrl.driver.budget_check import arms_of, check_default_cap, check_one_run
from llmrl.driver.building import check_models
from llmrl.driver.contracts import contract_rows
from llmrl.driver.plan import estimate_rows, plan_rows
from llmrl.presets.llm_agent.plan import play_rows
from llmrl.prompts import replaced_by
from llmrl.report.console.terminal import Terminal


def dry_run(specs: list[Spec]) -> None:
    """Try each baseline, and print the plan. No model is asked, and nothing is stored."""
    no_key = None
    try:
        check_models(specs)
    except NoKey as error:  # reported after the plan, as the price is wanted before a key is
        no_key = error
    with Terminal() as terminal:
        if specs[0].play:
            with replaced_by(specs[0].prompts):
                in_flight = specs[0].play.in_flight
                terminal.rows(play_rows(specs, specs[0].budget, in_flight, asks_model=not no_key))
                check_one_run(specs)
        for spec, *others in [] if specs[0].play else arms_of(specs):
            terminal.progress("trying the baseline")
            with replaced_by(spec.prompts):
                rows = [*plan_rows(spec, spec.budget, asks_model=not no_key), *contract_rows(spec)]
                try:
                    rows += estimate_rows(spec)
                except Halt as error:  # a warning may well be the cause
                    warnings = [f"Also: {text}" for head, text in rows if head == "warning"]
                    raise Halt("\n".join([str(error), *warnings])) from None
            terminal.progress("")
            if others:
                rows.append(("studies", f"{len(others) + 1} like this one, each costing as much"))
            terminal.plan(spec, rows)
    if no_key:
        raise no_key
    try:
        check_default_cap(specs)
    except BadInput as error:  # pricing such a plan is what check is for
        print(f"Nothing was spent. A run would be refused until you set a cap.\n{error}")
        return
    print("The settings are valid. Nothing was spent.")
