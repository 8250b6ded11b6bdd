"""What the engine answers is what other clients read."""

import json
from dataclasses import asdict, replace
from functools import partial

import jsonschema
import msgpack
import numpy as np
import pytest
from support.pumps import SENSORS, pump_model, pumps

from hccp_bus.codecs.alarms import encode_alarms
from hccp_bus.codecs.codec import encode_incident
from hccp_bus.schemas import json_schema
from hccp_engine import Monitor
from hccp_engine.answers import STATUSES

near = partial(pytest.approx, abs=1e-6)
LOAD = {"msgpack": msgpack.unpackb, "json": json.loads}
pytestmark = pytest.mark.parametrize("format", LOAD)


@pytest.fixture(scope="module")
def answers():
    table = pumps(["pümp"])
    table.values[3, 1] = table.values[4] = np.nan
    return Monitor(pump_model()).score(table.sources, table.times, table.values)


@pytest.mark.parametrize("classes", [("normal", "leak"), ("normal", 'a "leak" at \\\\plant')])
def test_an_alarm_says_what_its_row_says(answers, format, classes):
    answers = replace(answers, classes=classes)
    validator = jsonschema.Draft202012Validator(json_schema("alarms"))
    alarms = [LOAD[format](value) for value in encode_alarms(answers, SENSORS, 7, format).tolist()]
    assert len(alarms) == len(answers)
    for row, alarm in enumerate(alarms):
        validator.validate(alarm)
        assert alarm == {
            "source": "pümp",
            "time": answers.times[row],
            "set": [name for name in classes if alarm["p_values"][name] > alarm["thresholds"][name]],
            "p_values": near(dict(zip(classes, answers.p_values[row], strict=True))),
            "thresholds": dict(zip(classes, answers.thresholds, strict=True)),
            "epsilon": 0.05,
            "prediction": classes[answers.prediction[row]],
            "confidence": near(answers.confidence[row]),
            "credibility": max(alarm["p_values"].values()),
            "status": STATUSES[answers.status[row]],
            "missing": {3: ["level"], 4: list(SENSORS)}.get(row, []),
            "model": answers.model,
            "position": 7,
        }


def test_no_p_value_is_rounded_to_the_other_side_of_its_threshold(answers, format):
    random, classes = np.random.default_rng(0), tuple(f"class {number}" for number in range(40))
    thresholds = np.append(random.random(38) / 10, [0, 0.05])
    p_values = np.abs(thresholds + random.choice([-1e-12, 0, 1e-12], (len(answers), 40)))
    close = replace(
        answers, classes=classes, thresholds=thresholds, p_values=p_values, sets=p_values > thresholds
    )
    for inside, value in zip(close.sets, encode_alarms(close, SENSORS, 0, format).tolist(), strict=True):
        alarm = LOAD[format](value)
        assert [alarm["p_values"][name] > alarm["thresholds"][name] for name in classes] == list(inside)
        assert alarm["set"] == list(np.array(classes)[inside])


def test_no_answers_give_no_alarms(answers, format):
    assert encode_alarms(answers.take(slice(0)), SENSORS, 0, format).tolist() == []


def test_an_incident_message_has_every_field_of_the_event(answers, format):
    assert answers.incidents
    for event in answers.incidents:
        message = LOAD[format](encode_incident(event, format))
        jsonschema.validate(message, json_schema("incidents"))
        assert message == asdict(event)
