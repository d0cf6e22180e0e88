import numpy as np
from score_tables import grid_table, line_table, numbered

from foldwise.reporting import Failure, RepeatedWarning, Report

VALUES, PEAK = [0.1, 1, 10], [0.7, 0.9, 0.8]


def test_the_printed_report():
    grid = {"C": [0.1, 1.0, 10.0], "weights": [None, "even"]}
    report = Report(grid_table(grid, lambda p: 0.8 + 0.05 * np.log10(p["C"])))
    assert (
        f"{report}\n"
        == """\
Grid search of 6 candidates on 5 folds

Winner      C=10.0, weights=None
Score       0.8500 accuracy
Corrected   0.8500, 95% interval 0.835 to 0.865
Importance  C 100%, weights 0%

! The winner is on the high edge of C (10.0). A better value may lie beyond. Search again with C
  100.0 and 1000.0.
- Picking the best added little optimism: expect accuracy near 0.8500. Quote it with its interval,
  0.835 to 0.865.
- The best score, shared by 2 candidates, leads the runner-up by 0.050, which is more than the noise
  between folds. Prefer it to the runner-up.
- The score hardly changes with weights over the values tried. Drop such parameters from the search.

rank  accuracy     C  weights  tied
   1    0.8500  10.0  None     yes
   1    0.8500  10.0  even     yes
   3    0.8000   1.0  None
   3    0.8000   1.0  even
   5    0.7500   0.1  None
... and 1 more
"""
    )


def test_alarms_come_first_and_the_gravest_leads():
    cautions = [{"kind": "unseeded", "message": "No seed."}, {"kind": "overlapping_splits", "message": "A leak."}]
    report = Report(line_table("C", VALUES, [0.7, 0.8, 0.9], record={"cautions": cautions}))
    assert report.findings[:2] == report.alarms
    assert report.findings[0] == "A leak."
    assert "edge" in report.findings[1]
    assert report.findings[-1] == "No seed."


def test_messages_that_differ_in_numbers_are_one_cause():
    failures = [Failure(row, f"ValueError: got {row}.5", step="scale") for row in range(3)]
    failures += [Failure(3, "over 2 s", stage="timeout")]
    alarms = Report(numbered(np.ones((5, 2)), failures=failures)).alarms
    assert len(alarms) == 2
    assert alarms[0].startswith('3 of 5 candidates failed in scale. "ValueError: got 0.5"')
    assert "ran out of time" in alarms[1]
    assert "fit_timeout" in alarms[1]


def test_many_causes_stay_a_few_findings():
    failures = [Failure(row, "x" * row) for row in range(1, 10)]
    alarms = Report(numbered(np.ones((10, 2)), failures=failures)).alarms
    assert len(alarms) == 4
    assert alarms[-1].startswith("6 candidates failed for other reasons")


def test_a_loser_that_did_not_converge_is_only_a_note():
    warnings = [
        RepeatedWarning("ConvergenceWarning", "lbfgs", 5, (2,)),
        RepeatedWarning("FutureWarning", "old", 15, (1,)),
    ]
    report = Report(line_table("C", VALUES, PEAK, warnings=warnings))
    assert report.alarms == []
    assert any(finding.startswith("1 of 3 candidates (C=10) did not converge") for finding in report.findings)


def test_only_a_wide_gap_to_the_training_score_is_noted():
    def mentions_gap(train_score):
        report = Report(line_table("C", VALUES, [0.6, 0.7, 0.65], train_scores=np.full(3, train_score)))
        return any("wide gap" in finding for finding in report.findings)

    assert mentions_gap(1.0)
    assert not mentions_gap(0.75)


def test_a_fold_that_stands_out_is_named():
    (alarm,) = Report(numbered([[0.9, 0.92, 0.6, 0.88, 0.9]])).alarms
    assert alarm.startswith("Fold 2 stands out: the winner's score there is 0.6000, against 0.9000")


def test_an_interrupted_search_says_so():
    report = Report(numbered([[0.7, 0.8], [0.99, np.nan], [np.nan, np.nan]], unfinished=[1, 2]))
    assert report.best_index == 0
    assert "2 of 3 candidates unfinished" in report.alarms[0]
    assert report.table["status"].tolist() == ["complete", "unfinished", "unfinished"]


def test_a_parameter_named_like_a_column_keeps_its_own():
    table = Report(line_table("rank", [5, 10, 20], PEAK)).table
    assert (table["rank"].tolist(), table["param_rank"].tolist()) == ([1, 2, 3], [10, 20, 5])


def test_control_codes_do_not_reach_the_terminal():
    assert "\x1b" not in str(Report(line_table("a\x1b[2J", ["\x1b[31m", "b", "c"], PEAK)))


def test_a_setup_warning_is_not_set_in_bold():
    cautions = [{"kind": "overlapping_splits", "message": "A leak. Mend it."}]
    report = Report(line_table("C", VALUES, [0.7, 0.8, 0.9], record={"cautions": cautions}))
    assert "A leak. Mend it." in report.alarms
    assert '<li class="alarm">A leak. Mend it.</li>' in report._repr_html_()
