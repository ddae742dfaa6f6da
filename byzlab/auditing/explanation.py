"""A sentence on what an attack did."""

from inspect import getdoc

from byzlab.auditing.findings import Finding
from byzlab.config.components import locate, resolve


def explanation_of(finding: Finding) -> str:
    """Describe a search's most harmful round, or quote any other attack's docstring."""
    if finding.error:
        return f"The attack makes the defence raise an error and stop the server: {finding.error}"
    run = min(finding.runs, key=lambda run: run.sign * run.score)
    assert run.folder is not None
    notes = [(row["round"], row.get("attack", {})) for row in run.folder.read_rounds()]
    searched = [(number, note) for number, note in notes if "gain" in note]
    if not searched:
        part = locate(run.folder.read_config()["attack"], "attack")
        described, plain = getdoc(part) or "", resolve("byzlab.attacks.Attack")
        return " ".join(described.partition("\n\n")[0].split()) * (part is not plain)
    number, best = max(searched, key=lambda entry: entry[1]["gain"])
    if best["gain"] <= 0:
        return "The search found nothing more harmful than honest updates."
    waited = sum("strikes_in" in note for at, note in searched if at < number)
    opening = f"After {waited} honest rounds, the search" if waited else "The search"
    fresh = [(at, note) for at, note in searched if at <= number and not note["builds_on_last"]]
    first, source = fresh[-1] if fresh else (number, best)
    if first == number:
        return f"{opening} did most harm in round {number}, by sending {best['sent']}."
    return (
        f"{opening} sent {source['sent']} in round {first}, and kept adjusting those updates. "
        f"They did most harm in round {number}."
    )
