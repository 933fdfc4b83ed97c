import random

from agent_reach.v1.report_service_pb2 import Point, ReportResponse
from reach_server.dashboard import charts


def test_bars_fit_their_chart_use_it_and_add_up():
    chance = random.Random(1)
    for length in range(1, 200):
        most = 10 ** chance.randrange(9)
        check([(chance.randrange(most), chance.randrange(most)) for _ in range(length)])


def check(steps):
    chart = charts.calls(ReportResponse(series=[Point(succeeded=good, failed=bad) for good, bad in steps]))
    assert [chart.total(0), chart.total(1)] == [sum(column) for column in zip(*steps, strict=True)]
    assert 1 <= len(chart.labelled) <= 4
    if peak := max(map(sum, steps)):
        assert 50 <= chart.height(peak) <= 100
        assert chart.top % 2 == 0
    else:
        assert not chart.top
