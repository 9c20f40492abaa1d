"""Runs a model in TensorFlow's Interpreter, with its Flex delegate. Run it with TensorFlow.

It saves the outputs of one run. Then, for each count on standard input, it makes that many runs
and prints the seconds that each took.
"""

import sys
import time

import numpy as np
import tensorflow as tf

model, given, results = sys.argv[1:]
inputs = list(np.load(given).values())
interpreter = tf.lite.Interpreter(model, num_threads=1)
sources = [each["index"] for each in interpreter.get_input_details()]
targets = [each["index"] for each in interpreter.get_output_details()]
for index, x in zip(sources, inputs):
    interpreter.resize_tensor_input(index, x.shape)
interpreter.allocate_tensors()


def run():
    for index, x in zip(sources, inputs):
        interpreter.set_tensor(index, x)
    interpreter.invoke()
    return list(map(interpreter.get_tensor, targets))


np.savez(results, *run())
for count in map(int, sys.stdin):
    start = time.perf_counter()
    for _ in range(count):
        run()
    print((time.perf_counter() - start) / count, flush=True)
