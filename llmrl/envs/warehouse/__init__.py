"""A two-wheeled robot with a laser scanner, among fixed and moving obstacles."""

from llmrl.envs.warehouse.option import Warehouse

__all__ = ["Warehouse"]
