"""The unit, the containers, the manifests and the examples are checked, and never started."""

import configparser
import os
import shutil
import sys
import tomllib

import pytest
import yaml

from linescan.acquire.transport.keys import make_keys
from linescan.cli.app import BAD_SETTINGS
from linescan.settings.config import configure
from linescan.settings.file import load_settings
from tests.deploy.shipped import DEPLOY, passes, read_yaml
from tests.rig import linescan

SECRETS = {"LINESCAN_HTTP__TOKEN": "t" * 32}
PROJECT = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
IMAGE = f"linescan:{PROJECT['version']}"


def loaded(path, monkeypatch, environment):
    """`environment` is all that the daemon would be given."""
    for name, value in environment.items():
        monkeypatch.setenv(name, SECRETS.get(name, value))
    settings = load_settings(path)
    configure(settings)
    return settings


def ports_of(settings):
    bound = [settings.http.listen, settings.publish.bind, *(c.bind for c in settings.cameras)]
    assert all("0.0.0.0" in address for address in bound)
    return {int(address.rpartition(":")[2]) for address in bound}


@pytest.mark.parametrize("drop_in", [None, "gpu.conf", "serial-gnss.conf"])
def test_systemd_accepts_the_unit_and_finds_it_well_confined(drop_in, tmp_path):
    unit, more = tmp_path / "linescan.service", tmp_path / "linescan.service.d"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/linescan/bin/linescan", sys.executable))
    if drop_in:
        more.mkdir()
        shutil.copy(DEPLOY / "systemd" / drop_in, more)
    assert "linescan" not in passes("systemd-analyze", "verify", unit)  # A typo only warns.
    passes("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_unit_fits_the_daemon():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DEPLOY / "systemd/linescan.service")
    service = unit["Service"]
    assert service.getint("RestartPreventExitStatus") == BAD_SETTINGS
    for example in ("rail", "mill"):
        settings = tomllib.loads((DEPLOY / example / "linescan.toml").read_text())
        assert settings["state_dir"] == f"/var/lib/{service['StateDirectory']}"


def test_hadolint_accepts_the_container_file():
    passes("hadolint", DEPLOY / "container/Dockerfile")


def test_the_compose_files_fit_their_schema():
    files = sorted(DEPLOY.glob("container/compose*.yml"))
    passes("check-jsonschema", "--builtin-schema", "vendor.compose-spec", *files)


def test_compose_mounts_files_that_exist_and_opens_ports_on_loopback_only():
    compose = read_yaml("container/compose.yml")
    for service in compose["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        for source in (volume.partition(":")[0] for volume in service["volumes"]):
            assert source in compose["volumes"] or (DEPLOY / "container" / source).exists()


def test_the_settings_of_compose_load_and_fit_it(monkeypatch):
    compose, gpu = read_yaml("container/compose.yml"), read_yaml("container/compose.gpu.yml")
    service, on_gpu = compose["services"]["linescan"], gpu["services"]["linescan"]
    environment = service["environment"] | on_gpu["environment"]
    settings = loaded(DEPLOY / "container/settings/linescan.toml", monkeypatch, environment)
    assert ports_of(settings) == {int(port.rpartition(":")[2]) for port in service["ports"]}
    [network] = compose["networks"]["default"]["ipam"]["config"]
    for guarded in (settings.publish, *settings.cameras):
        assert [*map(str, guarded.allow)] == [network["subnet"]]
    assert settings.cameras[0].backend == "tensorrt"
    assert (service["image"], on_gpu["image"]) == (IMAGE, f"{IMAGE}-gpu")
    assert {*on_gpu["build"]["args"]["EXTRAS"].split(",")} <= {*PROJECT["optional-dependencies"]}


def test_the_manifests_fit_their_schemas():
    passes("kubernetes-validate", "--strict", DEPLOY / "kubernetes/finishing.yml")


def test_the_settings_in_the_manifests_load_and_fit_them(tmp_path, monkeypatch):
    config_map, service, pods = yaml.safe_load_all(
        (DEPLOY / "kubernetes/finishing.yml").read_text()
    )
    pod = pods["spec"]["template"]
    [container] = pod["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    make_keys(tmp_path / "keys", ["grabber"])
    config = tmp_path / "linescan.toml"
    config.write_text(config_map["data"][config.name].replace(mounts["keys"], f"{tmp_path}/keys"))
    settings = loaded(config, monkeypatch, {each["name"]: "" for each in container["env"]})
    assert ports_of(settings) == {port["containerPort"] for port in container["ports"]}
    assert ports_of(settings) == {port["port"] for port in service["spec"]["ports"]}
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert (str(settings.state_dir), container["image"]) == (mounts["state"], IMAGE)


@pytest.mark.parametrize(
    ("example", "secrets"),
    [("rail", {}), ("mill", SECRETS | {"LINESCAN_MQTT__PASSWORD": "password"})],
)
def test_the_example_passes_check(example, secrets, tmp_path):
    environment = os.environ | secrets | {"LINESCAN_STATE_DIR": str(tmp_path)}
    result = linescan("check", "--config", DEPLOY / example / "linescan.toml", env=environment)
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr
