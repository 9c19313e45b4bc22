import { setFlagsFromString } from 'node:v8';

/** With these off, V8 compiles a WebAssembly module whole with its quick compiler, and never again. */
const TIERING = ['wasm-dynamic-tiering', 'wasm-tier-up', 'wasm-lazy-compilation'];

let compiled = false;

/**
 * undici compiles its HTTP parser, which is WebAssembly, when it is handed its first socket. Left to itself, V8 would
 * optimize the parser after a few requests, for 50 ms of CPU and 8 MiB, and with no gain that the benchmark shows. The
 * flags are put back at once, since V8 refuses cached code for as long as one differs.
 */
export function handOverSocket(handOver: () => void): void {
  if (compiled) return handOver();
  compiled = true;
  for (const flag of TIERING) setFlagsFromString(`--no-${flag}`);
  try {
    handOver();
  } finally {
    for (const flag of TIERING) setFlagsFromString(`--${flag}`);
  }
}
