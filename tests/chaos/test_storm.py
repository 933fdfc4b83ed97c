from tests.chaos.storm import storm


def test_no_write_runs_twice_or_goes_unrecorded_while_processes_are_killed(tmp_path):
    summary = storm(tmp_path, writes=1500, kills=3)
    assert not any(summary["violations"].values()), summary
    assert summary["kills"]["replica"] == 1
    assert summary["last answers"]["ok"] > 750


def test_the_storm_notices_a_broken_key_claim(tmp_path):
    assert storm(tmp_path, writes=150, kills=0, without_claim=True)["violations"]["ran twice"] > 0
