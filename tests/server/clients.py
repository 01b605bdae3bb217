"""The example server, through the clients that users have. The arguments are the server's command, up to its model."""

import json
import subprocess
import sys
import time
import unittest
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import openai
import tritonclient.http as triton
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

TESTS = Path(__file__).parent.parent
# What the reference runtime says to each prompt.
CONVERSATIONS = json.loads((TESTS / "language/qwen.json").read_text())
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def serving(model: str, *options: str) -> Iterator[str]:
    """Gives the server's address."""
    command = [*sys.argv[1:], str(TESTS / model), "--port", "0", "--workers", "1", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().split("/")[2]
        finally:
            server.kill()


@contextmanager
def triton_client(model: str, *options: str) -> Iterator[Any]:
    with (
        serving(f"models/{model}", "--name", "it", *options) as address,
        triton.InferenceServerClient(address) as client,
    ):
        yield client


def tensor(name: str, values: Any, binary: bool = True) -> Any:
    given = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return given.set_data_from_numpy(values, binary_data=binary)


def post(url: str, body: Any, headers: dict[str, str] | None = None) -> tuple[int, Any]:
    try:
        with DIRECT.open(urllib.request.Request(url, json.dumps(body).encode(), headers or {})) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def metrics(address: str) -> dict[str, float]:
    with DIRECT.open(f"http://{address}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return {" ".join([each.name, *each.labels.values()]): each.value for family in families for each in family.samples}


class InferenceProtocol(unittest.TestCase):
    def test_health_and_metadata(self) -> None:
        with (
            serving("models/affine.tflite", "--name", "né 1") as address,
            triton.InferenceServerClient(address) as client,
        ):
            self.assertTrue(client.is_server_live() and client.is_server_ready())
            self.assertTrue(client.is_model_ready("né 1") and client.is_model_ready("né 1", "1"))
            self.assertFalse(client.is_model_ready("other") or client.is_model_ready("né 1", "2"))
            self.assertIn("binary_tensor_data", client.get_server_metadata()["extensions"])
            model = client.get_model_metadata("né 1")
            self.assertEqual(model["inputs"], [{"name": "x", "datatype": "FP32", "shape": [1, 3]}])
            self.assertEqual(model["outputs"], [{"name": "y", "datatype": "FP32", "shape": [1, 3]}])
            self.assertEqual(post(f"http://{address}/classify", "")[0], 404)

    def test_batches_as_bytes_and_as_json(self) -> None:
        with triton_client("affine.tflite") as client:
            for rows, binary in (1, True), (5, False), (10_000, True), (2, False):
                x = np.random.default_rng(rows).normal(size=(rows, 3)).astype(np.float32)
                for outputs in None, [triton.InferRequestedOutput("y", binary_data=False)]:
                    result = client.infer("it", [tensor("x", x, binary)], outputs=outputs, request_id='"7"')
                    np.testing.assert_array_equal(result.as_numpy("y"), np.maximum(2 * x, 0) + 1, strict=True)
                    self.assertEqual(result.get_response()["id"], '"7"')

    def test_open_sizes_are_the_clients_to_choose(self) -> None:
        with triton_client("any_size.tflite") as client:
            picture = np.arange(60, dtype=np.float32).reshape(1, 4, 5, 3)
            halved = client.infer("it", [tensor("picture", picture)]).as_numpy("halved")
            np.testing.assert_array_equal(halved, picture / 2, strict=True)

    def test_each_type_comes_back_as_it_went(self) -> None:
        with triton_client("graph.pb") as client:
            for name in "uint8 uint16 uint32 uint64 int8 int16 int32 int64 float32 float64 bool".split():
                info: Any = None if name == "bool" else (np.finfo if "float" in name else np.iinfo)(name)
                values = np.array([[info.min, 1], [0, info.max]] if info else [[True, False]], name)
                for binary in True, False:
                    outputs = [triton.InferRequestedOutput(f"{name}_out", binary_data=binary)]
                    result = client.infer("it", [tensor(f"{name}_in", values, binary)], outputs=outputs)
                    np.testing.assert_array_equal(result.as_numpy(f"{name}_out"), values, strict=True)

    def test_a_small_request_cannot_ask_for_a_huge_answer(self) -> None:
        with triton_client("graph.pb", "--max-bytes", "2000") as client:
            outputs = [triton.InferRequestedOutput("ones")]
            result = client.infer("it", [tensor("size", np.array([10, 100], np.int32))], outputs=outputs)
            self.assertEqual(result.as_numpy("ones").sum(), 1000)
            with self.assertRaisesRegex(InferenceServerException, r"\[413\] the outputs have 4004 bytes"):
                client.infer("it", [tensor("size", np.array([1001], np.int32))], outputs=outputs)

    def test_no_input_and_no_state_reaches_the_next_request(self) -> None:
        with triton_client("running_total.tflite") as client:
            for _ in range(2):
                result = client.infer("it", [tensor("x", np.array([2.5], np.float32))])
                self.assertEqual(result.as_numpy("total").tolist(), [2.5])
            with self.assertRaises(InferenceServerException) as refusal:
                client.infer("it", [])
            self.assertEqual(refusal.exception.status(), "400")

    def test_picture_files_as_bytes(self) -> None:
        photo = (TESTS / "models/flag.png").read_bytes()
        with triton_client("colors.tflite") as client:
            scores = client.infer("it", [tensor("picture", np.array([photo], object))]).as_numpy("scores")
            self.assertEqual(np.argsort(-scores[0]).tolist(), [1, 2, 0])
            with self.assertRaisesRegex(InferenceServerException, "one picture file, not 2"):
                client.infer("it", [tensor("picture", np.array(["a", "b"], object), binary=False)])
        with triton_client("files.pb") as client:
            files, outputs = tensor("files", np.array([photo] * 2, object)), [triton.InferRequestedOutput("sizes")]
            sizes = client.infer("it", [files], outputs=outputs).as_numpy("sizes")
            width, height = np.frombuffer(photo[16:24], ">u4")
            self.assertEqual(sizes[:, :2].tolist(), [[height, width]] * 2)

    def test_bad_requests_name_their_fault(self) -> None:
        good = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [[1, -2e0, 0.5]]}
        with serving("models/affine.tflite") as address:
            url = f"http://{address}/v2/models/affine/infer"
            faults: list[tuple[Any, str]] = [
                ({"name": "z"}, "no input `z`, only: x"),
                ({"datatype": "INT32"}, "is FP32, not INT32"),
                ({"datatype": "FLOAT"}, "FLOAT"),
                ({"shape": [3, 1]}, "[1, 3], not [3, 1]"),
                ({"shape": [-1, 3]}, "-1"),
                ({"shape": [2**32 - 1, 3]}, "but 3 elements"),
                ({"data": [1, 2]}, "but 2 elements"),
                ({"data": [1, "2", 3]}, 'it holds "2"'),
                ({"data": [1, None, 3]}, "it holds null"),
                ({"data": None}, "needs either"),
                ({"data": None, "parameters": {"binary_data_size": 12}}, "ends within the 12 bytes"),
                ({"parameters": {"shared_memory_region": "a"}}, "shared_memory_region"),
            ]
            for body, mention in [({"inputs": [good | fault]}, mention) for fault, mention in faults] + [
                ({"inputs": [good, good]}, "named twice"),
                ({"inputs": [good], "outputs": [{"name": "positive"}]}, "no output `positive`"),
                ({"inputs": [good], "outputs": [{"name": "y", "parameters": {"classification": 2}}]}, "classification"),
                ({}, "inputs"),
            ]:
                status, answer = post(url, body)
                self.assertEqual(status, 400, body)
                self.assertIn(mention, answer["error"])
            self.assertEqual(post(url, {"inputs": [good]}, {"Inference-Header-Content-Length": "999"})[0], 400)
            self.assertEqual(post(url, {"inputs": [good]})[1]["outputs"][0]["data"], [3, 1, 2])
            counted = metrics(address)
            self.assertEqual(counted["server_requests_total infer 200"], 1)
            self.assertEqual(counted["server_request_seconds_count infer"], len(faults) + 6)


class ChatCompletions(unittest.TestCase):
    address: str
    client: Any

    @classmethod
    def setUpClass(cls) -> None:
        cls.address = cls.enterClassContext(serving("language/qwen.litertlm"))
        direct = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=f"http://{cls.address}/v1", api_key="none", max_retries=0, http_client=direct)
        cls.client = cls.enterClassContext(client)

    def complete(self, prompt: Any = "Hi", history: Any = (), **options: Any) -> Any:
        messages = [*history, {"role": "user", "content": prompt}]
        defaults = {"model": "qwen", "messages": messages, "max_tokens": 12, "temperature": 0}
        return self.client.chat.completions.create(**defaults | options)

    def test_the_model_is_listed(self) -> None:
        self.assertEqual([model.id for model in self.client.models.list()], ["qwen"])
        self.assertEqual(self.client.models.retrieve("qwen").id, "qwen")

    def test_replies_are_the_reference_runtimes_whole_and_streamed(self) -> None:
        for conversation in CONVERSATIONS:
            history: list[Any] = []
            for turn in conversation:
                whole = self.complete([{"type": "text", "text": turn["prompt"]}], history)
                self.assertEqual(
                    (whole.choices[0].message.content, whole.choices[0].finish_reason), (turn["text"], "length")
                )
                self.assertEqual(
                    (whole.usage.prompt_tokens, whole.usage.completion_tokens), (turn["prompt_tokens"], 12)
                )

                stream = self.complete(turn["prompt"], history, stream=True, stream_options={"include_usage": True})
                first, *pieces, last, usage = stream
                self.assertEqual((first.choices[0].delta.role, last.choices[0].finish_reason), ("assistant", "length"))
                self.assertEqual("".join(piece.choices[0].delta.content for piece in pieces), turn["text"])
                self.assertGreater(len(pieces), 4)
                self.assertEqual(usage.usage, whole.usage)
                history += [{"role": "user", "content": turn["prompt"]}, whole.choices[0].message]

    def test_a_stop_may_span_tokens(self) -> None:
        text = CONVERSATIONS[0][0]["text"]
        for stop, expected, reason in [
            ("e oL", text[: text.index("e oL")], "stop"),
            (["never", text[-3:]], text[:-3], "stop"),
            (text[-3:] + "never", text, "length"),
        ]:
            choices = [chunk.choices[0] for chunk in self.complete(stop=stop, stream=True)]
            self.assertEqual("".join(choice.delta.content or "" for choice in choices), expected)
            self.assertEqual(choices[-1].finish_reason, reason)

    def test_a_seed_repeats_a_reply(self) -> None:
        replies = [self.complete(temperature=2, seed=seed).choices[0].message.content for seed in (-1, -1, 2)]
        self.assertTrue(replies[0] == replies[1] != replies[2], replies)

    def test_a_full_context_ends_a_reply(self) -> None:
        self.assertEqual(
            self.complete(CONVERSATIONS[3][0]["prompt"], max_tokens=None).choices[0].finish_reason, "length"
        )

    def test_a_client_that_leaves_frees_its_worker(self) -> None:
        with self.complete(stream=True, max_tokens=None) as stream:
            next(stream)
        while metrics(self.address)["server_busy_workers"]:
            time.sleep(0.01)
        self.assertEqual(self.complete().choices[0].message.content, CONVERSATIONS[0][0]["text"])

    def test_what_cannot_be_done_is_refused_by_name(self) -> None:
        self.complete(n=1, frequency_penalty=0.0, tools=[], user="anyone")
        self.assertRaisesRegex(openai.NotFoundError, "`qwen`, not `other`", self.complete, model="other")
        refused: list[tuple[dict[str, Any], str]] = [
            ({"prompt": "§" * 999, "stream": True}, "context"),
            ({"prompt": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, "pictures"),
            ({"messages": []}, "must end with one from the user"),
            ({"history": [{"role": "tool", "content": "7", "tool_call_id": "a"}]}, "tool"),
            ({"temperature": -1}, "-1"),
            ({"max_tokens": 0}, "0 tokens"),
            ({"n": 2}, "`n`"),
            ({"presence_penalty": 1}, "presence_penalty"),
            ({"response_format": {"type": "json_object"}}, "response_format"),
        ]
        for options, mention in refused:
            self.assertRaisesRegex(openai.BadRequestError, mention, self.complete, **options)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
