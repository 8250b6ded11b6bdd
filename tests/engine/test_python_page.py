import re
from pathlib import Path

from hccp_engine.training import train

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(train.DEFAULT_TREES, "live", 16)
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(example, {})
    printed = capsys.readouterr().out
    assert "reactor cooling water" in printed
    assert 0.9 < float(printed.split()[-1]) < 1.2
