"""A run checks `readout.labels_per_class` against the data."""


def test_more_labels_than_a_class_has_are_refused(tiny_run):
    refusal = tiny_run("softhebb", "--set=readout.labels_per_class=21").refusal()
    assert "asks for 21 labels per class" in refusal
    assert "has 20 training images" in refusal
