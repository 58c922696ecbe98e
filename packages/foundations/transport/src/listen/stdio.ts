import { Duplex } from "node:stream";

/** This process's stdin and stdout as one connection, which closes when the input ends. */
export function stdioConnection(): Duplex {
  const { stdin, stdout } = process;
  const connection = new Duplex({
    read: () => void stdin.resume(),
    write: (chunk, _encoding, done) => void stdout.write(chunk, done),
    final: (done) => void stdout.write("", done),
  });
  stdin.on("data", (chunk) => connection.push(chunk) || stdin.pause());
  stdin.on("end", () => connection.destroy());
  stdin.on("error", () => connection.destroy());
  stdout.on("error", () => connection.destroy());
  return connection;
}
