"""Starts a Kubernetes cluster of one node. It runs inside `enter`, which ends the daemons with it."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE, WORK, STATE = Path(__file__).parent, Path("/work"), Path("/run/cluster")
NODE, PODS, SERVICES = "10.88.0.1", "10.88.0.0/24", "10.96.0.0/24"
# The kubelet insists on these settings of the whole machine, so it is shown files that stand in for them.
KERNEL_SETTINGS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}

daemons: dict[str, subprocess.Popen[bytes]] = {}


def run(command: str, given: str = "") -> str:
    """Returns what the command prints. Its words are separated by spaces."""
    done = subprocess.run(command.split(), input=given, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"`{command}` failed: {done.stderr}")
    return done.stdout


def get(what: str) -> Any:
    return json.loads(run(f"kubectl get {what} --output json"))


def apply(*objects: Any) -> None:
    run("kubectl apply --filename -", json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def has_condition(thing: Any, condition: str) -> bool:
    return any(each["type"] == condition and each["status"] == "True" for each in thing["status"].get("conditions", []))


def wait_for(what: str, has_happened: Callable[[], object], seconds: int = 300, interval: float = 1) -> None:
    deadline = time.monotonic() + seconds
    while not has_happened():
        for name, daemon in daemons.items():
            if daemon.poll() is not None:
                sys.exit(f"{name} has ended: see dist/cluster/logs/{name}.log")
        if time.monotonic() > deadline:
            subprocess.run(["kubectl", "get", "events,pods"])
            sys.exit(f"waited {seconds} s for {what}: see dist/cluster/logs")
        time.sleep(interval)


def succeeds(command: str) -> bool:
    return subprocess.run(command.split(), capture_output=True).returncode == 0


def spawn(command: str) -> None:
    words = command.split()
    with open(WORK / f"logs/{words[0]}.log", "w") as log:
        daemons[words[0]] = subprocess.Popen(words, stdout=log, stderr=log)


def start() -> None:
    for folder in STATE, WORK / "logs":
        folder.mkdir()
    os.chdir(STATE)
    prepare_node()
    spawn(f"containerd --config {HERE}/containerd.toml")
    start_api_server()
    for image in WORK.glob("images/*.tar"):
        wait_for("containerd", lambda: succeeds("ctr version"))
        run(f"ctr --namespace k8s.io images import --snapshotter native {image}")

    alone = "--kubeconfig config --leader-elect=false --secure-port 0"
    spawn(f"kube-scheduler {alone}")
    spawn(f"kube-controller-manager {alone} --flex-volume-plugin-dir volume-plugins")
    spawn(f"kubelet --kubeconfig config --config {HERE}/kubelet.yaml --node-ip {NODE}")
    # With these zeros it leaves the machine's connection tracking as it is.
    spawn(f"""kube-proxy --kubeconfig config --proxy-mode nftables --cluster-cidr {PODS} --conntrack-max-per-core 0
        --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0""")
    wait_for("the node", lambda: any(has_condition(node, "Ready") for node in get("nodes")["items"]))
    wait_for("the default account", lambda: get("serviceaccounts")["items"])


def prepare_node() -> None:
    for setting, value in KERNEL_SETTINGS.items():
        stand_in = STATE / setting.replace("/", ".")
        stand_in.write_text(f"{value}\n")
        run(f"mount --bind {stand_in} /proc/sys/{setting}")
    run("ip link set lo up")
    # A bridge without an address of its own would change it as Pods come and go.
    run("ip link add pods address 02:00:00:00:00:01 up type bridge")
    run(f"ip address add {NODE}/24 dev pods")
    run("ip route add default dev pods")


def start_api_server() -> None:
    token, store = secrets.token_hex(), "http://127.0.0.1:2379"
    Path("tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run("openssl genrsa -out accounts.key 2048")
    spawn(f"etcd --data-dir etcd --listen-client-urls {store} --advertise-client-urls {store}")
    # The watch cache needs a newer etcd than conda-forge's.
    spawn(f"""kube-apiserver --etcd-servers {store} --watch-cache=false --advertise-address {NODE} --cert-dir .
        --token-auth-file tokens.csv --service-cluster-ip-range {SERVICES} --service-account-issuer https://{NODE}
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key""")
    cluster = {"server": f"https://{NODE}:6443", "certificate-authority": str(STATE / "apiserver.crt")}
    config = {
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    Path("config").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
    os.environ["KUBECONFIG"] = str(STATE / "config")
    wait_for("the API server", lambda: succeeds("kubectl get --raw /readyz"))
