"""Runs ONNX and LiteRT models in a process that imports neither opwright nor a framework.

It reads pickled (format, model, inputs) from its input, and writes back the results or an error.
"""

import os
import pickle
import sys

import numpy as np


def run_onnx(model, calls):
    import onnx
    import onnxruntime

    def domains(graph):
        inner = (value.g for node in graph.node for value in node.attribute if value.HasField("g"))
        return {node.domain for node in graph.node}.union(*map(domains, inner))

    onnx.checker.check_model(model)
    assert domains(onnx.load_from_string(model).graph) <= {""}
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 2
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options)
    names = [given.name for given in session.get_inputs()]
    return [session.run(None, dict(zip(names, inputs_for(names, call)))) for call in calls]


def run_litert(model, calls):
    from ai_edge_litert.interpreter import Interpreter

    def output(details):
        """The interpreter will not hand out an empty constant."""
        if 0 in details["shape"]:
            return np.empty(details["shape"], details["dtype"])
        return interpreter.get_tensor(details["index"])

    interpreter = Interpreter(model_content=model)
    if signatures := interpreter.get_signature_list():
        run = interpreter.get_signature_runner(min(signatures))
        names = sorted(run.get_input_details())
        outputs = (run(**dict(zip(names, inputs_for(names, call)))) for call in calls)
        return [[each[k] for k in sorted(each, key=lambda k: (len(k), k))] for each in outputs]
    results, inputs = [], interpreter.get_input_details()
    for call in calls:
        arrays = inputs_for([given["name"] for given in inputs], call)
        for given, array in zip(inputs, arrays):
            interpreter.resize_tensor_input(given["index"], array.shape, strict=True)
        interpreter.allocate_tensors()
        for given, array in zip(inputs, arrays):
            interpreter.set_tensor(given["index"], array)
        interpreter.invoke()
        results.append([*map(output, interpreter.get_output_details())])
    return results


def inputs_for(names, call):
    """An exporter may drop an input that is not used. Names like `x1` say where each was."""
    return [call[int(name[1:]) if name[1:].isdigit() else i] for i, name in enumerate(names)]


def main():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        kind, model, calls = pickle.load(sys.stdin.buffer)
        try:
            reply = {"onnx": run_onnx, "litert": run_litert}[kind](model, calls)
        except Exception as error:
            reply = repr(error)
        assert not {"opwright", "tensorflow", "torch", "jax"} & sys.modules.keys()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
