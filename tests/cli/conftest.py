import pytest

from fastsvm.cli import main


@pytest.fixture
def fastsvm(capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run
