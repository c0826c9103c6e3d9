"""A builder for Blender's shader node trees."""

from collections.abc import Mapping

import bpy

# A constant, an output socket, or a node, which is equivalent to its first output.
type NodeInput = float | tuple[float, ...] | bpy.types.NodeSocket | bpy.types.Node


class ShaderGraph:
    """The node tree of a material or world, reset to a single output node."""

    def __init__(self, owner: bpy.types.Material | bpy.types.World, output_type: str = "OutputMaterial") -> None:
        self._tree = owner.node_tree
        self._tree.nodes.clear()
        self._output = self.add_node(output_type)

    def add_node(
        self, node_type: str, inputs: Mapping[str | int, NodeInput] | None = None, **properties: object
    ) -> bpy.types.Node:
        """Add a node and connect its inputs.

        Args:
            node_type: The node's class name without the "ShaderNode" prefix.
            inputs: The source of each input socket, by name or index.
            **properties: Attributes to set on the node, which depend on `node_type`.

        Returns:
            The node.
        """
        node = self._tree.nodes.new(f"ShaderNode{node_type}")
        for name, value in properties.items():
            setattr(node, name, value)
        for socket_key, source in (inputs or {}).items():
            if isinstance(source, bpy.types.Node):
                self._tree.links.new(source.outputs[0], node.inputs[socket_key])
            elif isinstance(source, bpy.types.NodeSocket):
                self._tree.links.new(source, node.inputs[socket_key])
            else:
                node.inputs[socket_key].default_value = source
        return node

    def add_vector_math(self, operation: str, *operands: NodeInput) -> bpy.types.Node:
        """Add a Vector Math node that applies `operation` to `operands`."""
        return self.add_node("VectorMath", dict(enumerate(operands)), operation=operation)

    def connect_output(self, shader: bpy.types.Node) -> None:
        """Connect `shader` to the surface input of the output node."""
        self._tree.links.new(shader.outputs[0], self._output.inputs[0])
