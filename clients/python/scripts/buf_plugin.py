"""Offers buf the generators that are built into grpcio-tools' protoc: messages and their types."""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
from google.protobuf.descriptor_pb2 import FileDescriptorSet

request = CodeGeneratorRequest.FromString(sys.stdin.buffer.read())
response = CodeGeneratorResponse(supported_features=CodeGeneratorResponse.FEATURE_PROTO3_OPTIONAL)
with tempfile.TemporaryDirectory() as folder:
    descriptors = Path(folder, "descriptors")
    descriptors.write_bytes(FileDescriptorSet(file=request.proto_file).SerializeToString())
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--descriptor_set_in={descriptors}"]
    subprocess.run([*protoc, f"--python_out={folder}", f"--pyi_out={folder}", *request.file_to_generate], check=True)
    for path in sorted(Path(folder).rglob("*.py*")):
        response.file.add(name=path.relative_to(folder).as_posix(), content=path.read_text())
sys.stdout.buffer.write(response.SerializeToString())
