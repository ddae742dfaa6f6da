import numpy as np
import pytest

import byzlab
from byzlab.protocol.resources import from_file, lognormal

HEADER = "client,seconds_per_sample,bandwidth\n"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0,0.5,1000\n1,0.25,2e3\n2,1,1\n",
        "\ufeffRates\r\n\r\nBandwidth;Client;Seconds per sample\r\n2000;1;0,25\r\n;;\r\n1000;0;0,5",
        'client\tnote\tseconds_per_sample\tbandwidth\n0\t"a, b"\t.5\t1000\n1\t\t 0.25 \t2000.0\n',
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "r.csv").write_bytes(text.encode())
    resources = from_file(2, str(tmp_path / "r.csv"))
    assert resources.seconds_per_sample.tolist() == [0.5, 0.25]
    assert resources.bandwidth.tolist() == [1000, 2000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,1\n1,1,1", "plain numbers under client, seconds_per_sample"),
        (HEADER + "1,1,1\n2,1,1", "no row for client 0"),
        (HEADER + "0,1,1\n0,1,1", "row 3: .*listed once"),
        (HEADER + "0,nan,1", "row 2: .*'nan'"),
        (HEADER + "0,1,0", "above 0"),
        (HEADER + '0,1,"1,250"', "'1,250'"),
        (
            HEADER.replace(",", ";") + "0;1;250.000",
            "250.000 may be a fraction or thousands. Give",
        ),
        (HEADER + "0,0,5,1000", "more cells than its header"),
    ],
)
def test_a_bad_file_names_the_cause(text, message, tmp_path):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(byzlab.InputError, match=message):
        from_file(2, str(tmp_path / "r.csv"))


def test_an_edited_file_gives_a_new_run(run, tmp_path):
    def folder(bandwidth):
        (tmp_path / "r.csv").write_text(f"{HEADER}0,1,{bandwidth}")
        file = ["resources=file", f"resources.path={tmp_path / 'r.csv'}"]
        return run(*file, "num_clients=1", "rounds=1", "local.steps=1").path

    assert folder(1) != folder(2)


def test_lognormal_has_its_median_and_deviation():
    resources = lognormal(20_000, np.random.default_rng(0), 0.01, 500, sigma=0.5)
    assert np.median(resources.seconds_per_sample) == pytest.approx(0.01, rel=0.02)
    assert np.log(resources.bandwidth / 500).std() == pytest.approx(0.5, rel=0.02)
