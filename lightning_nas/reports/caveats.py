"""What a reader must know before trusting the numbers."""

from collections.abc import Collection

from lightning_nas.reports.methods import Method


def on_test_caveat(methods: Collection[Method]) -> str:
    names = [method.name for method in methods if method.searched_on_test]
    if not names:
        return ""
    who = "" if len(names) == len(methods) else f" ({', '.join(names)})"
    return f"Searched on test accuracy{who}: no independent test, and not comparable with published results."


def caveats(methods: list[Method]) -> list[str]:
    found = [on_test_caveat(methods)]
    if changed := [method.name for method in methods if method.facts.get("source_changed")]:
        found.append(f"The source code has changed since these results were made: {', '.join(changed)}.")
    if outdated := [method.name for method in methods if method.facts.get("regret_ignores_limits")]:
        found.append(
            f"Regret counts from the best architecture of any size for {', '.join(outdated)}. "
            "Continue the study, which counts it anew within the limits from the stored trials."
        )
    for method in methods:
        if missing := method.rows["best"].take(method.last_rows).null_count:
            seeds = len(method.seeds)
            detail = f" in {missing} of {seeds} seeds, so it has no mean" if seeds > 1 else ""
            found.append(f"{method.name} has no winner{detail}: no full evaluation gave a fitness.")
        if failed := method.rows["status"].to_pylist().count("failed"):
            found.append(f"{method.name}: {failed:,} of {len(method.rows):,} trials failed.")
    return [caveat for caveat in found if caveat]
