"""The server's /classify as a careful user would write it in Python: FastAPI, Pillow and LiteRT.

The variables MODEL and RANGE say what to serve. Each of uvicorn's processes runs one request at a time on one thread.
"""

import io
import os

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from PIL import Image

app = FastAPI()
interpreter = Interpreter(os.environ["MODEL"], num_threads=1)
interpreter.allocate_tensors()
given, scores = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
size = int(given["shape"][2]), int(given["shape"][1])
black, white = map(float, os.environ["RANGE"].split(","))


@app.post("/classify")
async def classify(request: Request) -> JSONResponse:
    photo = Image.open(io.BytesIO(await request.body()))
    # Lets a JPEG be decoded at a reduced scale.
    photo.draft("RGB", size)
    pixels = np.asarray(photo.convert("RGB").resize(size, Image.Resampling.BILINEAR))[None]
    if given["dtype"] == np.float32:
        pixels = pixels * np.float32((white - black) / 255) + np.float32(black)
    elif given["dtype"] == np.int8:
        pixels = (pixels ^ 128).view(np.int8)
    interpreter.set_tensor(given["index"], pixels)
    interpreter.invoke()
    values = interpreter.get_tensor(scores["index"]).ravel().astype(np.float32)
    scale, zero_point = scores["quantization"]
    if scale:
        values = (values - zero_point) * scale
    best = np.argsort(-values, kind="stable")[:5]
    return JSONResponse([{"index": int(index), "label": None, "score": float(values[index])} for index in best])
