"""Can the model be trusted? The answer is that of the worst finding. docs/console.md gives the limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from hccp_console.words import counted, duration, listed, percent
from hccp_engine.evaluation.backtest import Backtest

Tone = Literal["bad", "warn", "good", "calm"]

_TONES: tuple[Tone, ...] = ("bad", "warn", "good", "calm")
_FEW_FAULTS = 5


@dataclass(frozen=True)
class Finding:
    tone: Tone
    text: str
    remedy: str = ""


@dataclass(frozen=True)
class Verdict:
    """`findings` are by topic, the worst first."""

    tone: Tone
    text: str
    findings: dict[str, Finding]
    steps: list[str]

    def tone_of(self, topic: str) -> str:
        return self.findings[topic].tone if topic in self.findings else ""


def judge(run: Backtest, summary: dict[str, Any], named_rightly: int) -> Verdict:
    found = dict(sorted(_findings(run, summary, named_rightly), key=lambda each: _TONES.index(each[1].tone)))
    tone = next(iter(found.values())).tone
    steps = [finding.remedy for finding in found.values() if finding.remedy]
    if not summary["labelled"]:
        return Verdict("calm", "This run can't tell whether to trust the model.", found, steps)
    if tone == "good":
        steps.insert(0, "Serve it with `hccp serve`, and open `hccp console` in the control room.")
    text = {"bad": "Don't rely on this model yet.", "warn": "Use this model with care."}
    if tone == "warn" and not summary["faults"]:
        text["warn"] = "This run can't tell whether the model finds faults."
    return Verdict(tone, text.get(tone, "On this data, the model can be trusted."), found, steps)


def _findings(run: Backtest, summary: dict[str, Any], named_rightly: int) -> Iterator[tuple[str, Finding]]:
    if not summary["labelled"]:
        raised = counted(summary["incidents"], "incident")
        text = f"It raised {raised}. No sample has a label, so none can be counted as true or false."
        remedy = "Check the incidents below against the logbook, and pass what you learn with `--labels`."
        yield "faults", Finding("warn", text, remedy)
        return
    yield "faults", _faults(summary["faults_found"], summary["faults"])
    if summary["normal_in_incident"] is not None:
        yield "false", _false_incidents(summary)
    if found := summary["faults_found"]:
        text = f"Of the {counted(found, 'fault')} found, it diagnosed {named_rightly:,} rightly."
        remedy = "Treat the likely fault as a hint. Label more episodes of those that it confuses."
        yield (
            "naming",
            Finding("good", text) if named_rightly >= 0.6 * found else Finding("warn", text, remedy),
        )
    yield "error", _errors(run, summary)
    size, classes = summary["mean_set_size"], len(run.classes)
    if classes > 1 and size > (1 + classes) / 2:
        text = f"Its answers hold {size:.1f} of the {classes} classes on average, so they rule out little."
        yield "size", Finding("warn", text, "Merge faults that look alike, or accept a larger `--epsilon`.")
    if stale := summary["stale_sources"]:
        some = listed([*stale[:3], *[f"{len(stale) - 3:,} more"] * (len(stale) > 3)])
        text = f"By the end, {some} had long been like nothing in the history."
        remedy = "If those sources were healthy, add their running to the history and train again."
        yield "stale", Finding("calm", text, remedy)
    if broken := summary["sensor_incidents"]:
        text = (
            f"It reported broken sensors {counted(broken, 'time')}. Those count as neither found nor false."
        )
        yield "sensors", Finding("calm", text, "Have the sensors named under Incidents checked.")
    if seen := int(run.model.trained_on(run.table.sources, run.table.times).sum()):
        text = (
            f"{percent(seen / len(run.table))} of the samples were in the training history, which flatters."
        )
        remedy = "Backtest on a period that the model was not trained on."
        yield "overlap", Finding("warn" if seen > 0.1 * len(run.table) else "calm", text, remedy)
    if run.label_delay != "never":
        text = "In this run the model learnt from every label. Operators give far fewer."
        yield "labels", Finding("calm", text, "Run again without `--label-delay` to see it without help.")


def _faults(found: int, faults: int) -> Finding:
    if not faults:
        return Finding(
            "warn", "No fault is labelled in this data.", "Backtest on a period with known faults."
        )
    text = f"It found {found:,} of {counted(faults, 'labelled fault')}."
    if found < 0.8 * faults:
        remedy = (
            "Open the missed faults below. If their trends show nothing, add sensors that see them or "
            "tighten their labels; if they do, add such episodes to the history and train again."
        )
        return Finding("bad" if found < 0.5 * faults else "warn", text, remedy)
    if faults < _FEW_FAULTS:
        return Finding("warn", f"{text} That is too few to be sure.", "Backtest on more faults if you can.")
    return Finding("good", text)


def _false_incidents(summary: dict[str, Any]) -> Finding:
    false, share, found = summary["false_incidents"], summary["normal_in_incident"], summary["faults_found"]
    text = (
        f"It raised {counted(false, 'false incident') if false else 'no false incident'} in "
        f"{duration(1000 * summary['normal_seconds'])} of normal running"
    )
    text += f", and an incident was open for {percent(share)} of that time." if share else "."
    remedy = (
        "Check the incidents in normal running against the logbook: some may be unlabelled upsets, or the "
        "recovery from a fault. If they are modes that the history lacks, add those and train again."
    )
    if share > 0.3 or false > max(3 * found, 10):
        return Finding("bad", text, remedy)
    return Finding("warn", text, remedy) if share > 0.1 or false > max(found, 2) else Finding("good", text)


def _errors(run: Backtest, summary: dict[str, Any]) -> Finding:
    rate, epsilon = summary["error_rate"], run.epsilon
    text = f"Its answers left out the truth for {percent(rate)} of samples; it promises {percent(epsilon)}."
    if rate <= 1.5 * epsilon:
        return Finding("good", text)
    is_beyond_bursts = summary["errors"] > 1.25 * epsilon * summary["labelled"] + run.model.tolerated_burst(
        epsilon
    )
    remedy = (
        "See under Each class where the errors are. In service, answer the spot checks, which correct this."
    )
    return Finding("bad" if rate > 3 * epsilon and is_beyond_bursts else "warn", text, remedy)
