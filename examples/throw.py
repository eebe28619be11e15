"""Train a PyTorch network to throw a ball at a target, through a ksc layer that flies the ball."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import nn

import ksc
from ksc.interop.torch import as_torch


class Thrower(nn.Module):
    """Chooses a velocity for a target and a wind, and finds where the ball lands."""

    def __init__(self):
        super().__init__()
        self.aim = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))
        self.landing = as_torch(ksc.load(Path(__file__).with_suffix(".ks")).landing)

    def forward(self, target, wind):
        velocity = 10 + 5 * self.aim(torch.stack([target / 10 - 2, wind / 5], dim=1))
        return self.landing(velocity, wind)


def tasks(count):
    """Targets from 5 to 35 metres away, in winds of up to 5 metres a second."""
    return 5 + 30 * torch.rand(count), 10 * torch.rand(count) - 5


def train(thrower, steps=400):
    optimiser = torch.optim.Adam(thrower.parameters(), lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        target, wind = tasks(64)
        optimiser.zero_grad()
        nn.functional.mse_loss(thrower(target, wind), target).backward()
        optimiser.step()
        schedule.step()


def draw(target, landings, path):
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    for label, landed in landings.items():
        axes.scatter(target, landed, s=6, label=label)
    axes.set(xlabel="target (m)", ylabel="landing (m)")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="throw.png", help="the picture")
    options = parser.parse_args(words)

    torch.manual_seed(0)
    thrower, (target, wind) = Thrower(), tasks(300)
    landings = {"untrained": thrower(target, wind).detach()}
    train(thrower)
    landings["trained"] = thrower(target, wind).detach()
    misses = {label: (landed - target).abs().mean().item() for label, landed in landings.items()}
    for label, miss in misses.items():
        print(f"{label}, it misses by {miss:.2f} m on average")
    draw(target, landings, options.output)
    print(f"drew {options.output}")
    return misses


if __name__ == "__main__":
    main()
