import { render, type VNode } from "preact";
import { useState } from "preact/hooks";
import { rememberToken, token } from "./api.ts";
import { Console } from "./console.tsx";
import { SignIn } from "./sign-in.tsx";

function App(): VNode {
  const [signedIn, setSignedIn] = useState(token() !== "");
  const [refused, setRefused] = useState(false);
  const leave = (wrongToken: boolean): void => {
    rememberToken("");
    setRefused(wrongToken);
    setSignedIn(false);
  };
  return signedIn ? <Console leave={leave} /> : <SignIn refused={refused} done={() => setSignedIn(true)} />;
}

render(<App />, document.body);
