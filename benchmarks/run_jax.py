"""Times one of the six workloads in JAX: the whole step in one `jit`, with its state donated."""

import functools
import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import method
from jax import Array
from safetensors.numpy import load_file

Weights = dict[str, Array]


class Parameters:
    """Hands out the weights in the order in which models.py makes them."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.shapes: list[tuple[int, ...]] = []

    def take(self, *shape: int) -> Array:
        self.shapes.append(shape)
        return self.weights[list(method.names_in_start(self.shapes))[-1]]

    def linear(self, x: Array, width: int) -> Array:
        return x @ self.take(width, x.shape[-1]).T + self.take(width)

    def norm(self, x: Array, axes: tuple[int, ...] = (-1,)) -> Array:
        centred = x - x.mean(axes, keepdims=True)
        scale = jax.lax.rsqrt(jnp.square(centred).mean(axes, keepdims=True) + 1e-5)
        return centred * scale * self.take(x.shape[-1]) + self.take(x.shape[-1])

    def convolve_and_norm(self, x: Array, width: int, stride: int = 1) -> Array:
        weight = self.take(width, x.shape[-1], 3, 3)
        y = jax.lax.conv_general_dilated(
            x, weight, (stride, stride), [(1, 1)] * 2, dimension_numbers=("NHWC", "OIHW", "NHWC")
        )
        return self.norm(y, (0, 1, 2))


def mlp(widths: list[int], p: Parameters, x: Array) -> Array:
    for width in widths:
        x = jax.nn.relu(p.linear(x, width))
    return p.linear(x, 10)


def deep(p: Parameters, x: Array) -> Array:
    for _ in range(32):
        x += jax.nn.gelu(p.linear(p.norm(x), 64), approximate=False)
    return p.linear(x, 10)


def lstm(p: Parameters, x: Array) -> Array:
    weight, bias = p.take(512, 256), p.take(512)
    hidden = cell = jnp.zeros_like(x[:, 0])
    for token in jnp.unstack(x, axis=1):
        i, f, g, o = jnp.split(jnp.concatenate([token, hidden], 1) @ weight.T + bias, 4, 1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
    return p.linear(hidden, 10)


def gpt(p: Parameters, tokens: Array) -> Array:
    x = p.take(4096, 256)[tokens] + p.take(128, 256)
    for _ in range(4):
        parts = p.linear(p.norm(x), 768).reshape(*tokens.shape, 3, 4, 64)
        mixed = jax.nn.dot_product_attention(*jnp.unstack(parts, axis=2), is_causal=True)
        x += p.linear(mixed.reshape(x.shape), 256)
        x += p.linear(jax.nn.gelu(p.linear(p.norm(x), 1024), approximate=False), 256)
    return p.linear(p.norm(x), 4096)


def resnet(p: Parameters, x: Array) -> Array:
    x = x.transpose(0, 2, 3, 1)
    for width, stride in [(16, 1), (32, 2), (64, 2)]:
        x = jax.nn.relu(p.convolve_and_norm(x, width, stride))
        x = jax.nn.relu(x + p.convolve_and_norm(jax.nn.relu(p.convolve_and_norm(x, width)), width))
    return p.linear(x.mean((1, 2)), 10)


MODELS: dict[str, Callable[[Parameters, Array], Array]] = {
    "mlp": functools.partial(mlp, [512] * 2),
    "deep": deep,
    "lstm": lstm,
    "accum": functools.partial(mlp, [2048] * 6),
    "gpt": gpt,
    "resnet": resnet,
}


def adamw(count: Array, weight: Array, moments: list[Array], gradient: Array) -> list[Array]:
    first = 0.9 * moments[0] + 0.1 * gradient
    second = 0.999 * moments[1] + 0.001 * jnp.square(gradient)
    move = first / (1 - 0.9**count) / (jnp.sqrt(second / (1 - 0.999**count)) + 1e-8)
    return [weight * (1 - 1e-3 * 1e-2) - 1e-3 * move, first, second]


def sgd(_: Array, weight: Array, moments: list[Array], gradient: Array) -> list[Array]:
    speed = 0.9 * moments[0] + gradient
    return [weight - 0.01 * speed, speed]


def train_step(name: str, state: Any, batches: list[tuple[Array, Array]]) -> tuple[Any, Array]:
    """The state is the count of steps, and each weight with its moments."""

    def loss_of(weights: Weights, x: Array, target: Array) -> Array:
        logs = jax.nn.log_softmax(MODELS[name](Parameters(weights), x))
        return -jnp.take_along_axis(logs, target[..., None], -1).mean() / len(batches)

    count, held = state
    weights = {key: each[0] for key, each in held.items()}
    parts = [jax.value_and_grad(loss_of)(weights, *batch) for batch in batches]
    gradients = jax.tree.map(lambda *terms: sum(terms[1:], terms[0]), *(part[1] for part in parts))
    update = sgd if name == "resnet" else adamw
    held = {key: update(count, each[0], each[1:], gradients[key]) for key, each in held.items()}
    return (count + 1, held), parts[-1][0]


def main() -> None:
    options = method.runner_options(__doc__).parse_args()
    start = jax.device_put(load_file(options.start), jax.devices(options.device)[0])
    count = sum(key.startswith("input") for key in start)
    batches = [(start.pop(f"input{i}"), start.pop(f"target{i}")) for i in range(count)]
    moments = 1 if options.workload == "resnet" else 2
    held = {key: [x, *(jnp.zeros_like(x) for _ in range(moments))] for key, x in start.items()}
    state = (jnp.ones(()), held)
    jitted = jax.jit(functools.partial(train_step, options.workload), donate_argnums=0)

    def step() -> Array:
        nonlocal state
        state, loss = jitted(state, batches)
        return loss

    figures = method.measure(step, lambda: jax.block_until_ready(state), options.steps)
    plan = jitted.lower(state, batches).compile().memory_analysis()
    figures["peak_bytes"] = plan.argument_size_in_bytes + plan.temp_size_in_bytes
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
