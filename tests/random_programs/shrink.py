"""Makes a failing program and case smaller, for as long as they fail in the same way."""

import ast
import copy
import dataclasses


def shrink(program, case, still_fails):
    """`still_fails(program, case)` is the test."""
    case = _smaller_case(program, case, still_fails)
    while (smaller := _one_pass(program, case, still_fails)).text != program.text:
        program = smaller
    return program, _smaller_case(program, case, still_fails)


def _smaller_case(program, case, still_fails):
    for dimension in case.sizes:
        while (size := case.sizes[dimension]) > 1:
            tries = sorted({min(size - 1, 2), size // 2, size * 7 // 8})
            cases = (dataclasses.replace(case, sizes={**case.sizes, dimension: n}) for n in tries)
            smaller = next((c for c in cases if still_fails(program, c)), None)
            if smaller is None:
                break
            case = smaller
    return case


def _one_pass(program, case, still_fails):
    position = 0
    while True:
        tree = ast.parse(program.text)
        sites = list(_sites(tree.body[-1]))
        if position >= len(sites):
            return program
        candidates = (
            _with(program, tree, *sites[position], r) for r in _replacements(*sites[position])
        )
        smaller = next((c for c in candidates if c and still_fails(c, case)), None)
        program, position = (smaller, position) if smaller else (program, position + 1)


def _sites(function):
    """Each list or node that holds a statement or an expression, with its key: large ones first."""
    for node in ast.walk(function):
        for field, value in ast.iter_fields(node):
            if field in ("annotation", "decorator_list", "func", "target", "targets"):
                continue
            if isinstance(value, list):
                yield from ((value, i) for i in reversed(range(len(value))))
            elif isinstance(value, ast.expr):
                yield vars(node), field


def _replacements(holder, key):
    """Lists of nodes that might stand there."""
    node = holder[key]
    if isinstance(node, ast.Return):
        if isinstance(node.value, ast.Tuple):
            yield from ([ast.Return(item)] for item in node.value.elts)
        earlier = (s.targets[0] for s in holder[:key] if isinstance(s, ast.Assign))
        names = [n for n in earlier if isinstance(n, ast.Name) and n.id[0] in "yz"]
        yield from ([ast.Return(n)] for n in names if n.id != getattr(node.value, "id", None))
    elif isinstance(node, ast.stmt):
        yield []
        if isinstance(node, ast.If):
            yield node.body
    elif isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.IfExp | ast.Call):
        yield from ([part] for part in _operands(node))
        yield [ast.Constant(1)]
    elif isinstance(node, ast.Subscript | ast.Compare):
        yield [ast.Constant(1)]


def _operands(node):
    if isinstance(node, ast.Call):
        return [*([node.func.value] if isinstance(node.func, ast.Attribute) else []), *node.args]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _with(program, tree, holder, key, replacement):
    """The program with the replacement made and nothing unused, if that is valid and shorter."""
    original = copy.copy(holder)
    if isinstance(holder, list):
        holder[key : key + 1] = replacement
    else:
        holder[key] = replacement[0]
    text = ast.unparse(tree)
    if isinstance(holder, list):
        holder[:] = original
    else:
        holder.update(original)
    try:
        smaller = _without_unused(program, ast.parse(text))
    except SyntaxError:
        return None
    return smaller if len(smaller.text) < len(program.text) else None


def _without_unused(program, tree):
    function = tree.body[-1]
    used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    function.args.args = [parameter for parameter in function.args.args if parameter.arg in used]
    helpers = [s for s in tree.body[:-1] if not isinstance(s, ast.FunctionDef) or s.name in used]
    return dataclasses.replace(
        program,
        text=ast.unparse(ast.Module([*helpers, function], [])) + "\n",
        inputs=tuple(given for given in program.inputs if given.name in used),
        scalars=tuple(name for name in program.scalars if name in used),
    )
