import { cp, mkdir, readFile, rename, stat } from 'node:fs/promises';
import { basename, join, posix } from 'node:path';
import { runIn } from './package.ts';

/** What a Dockerfile adds to its base image. */
export interface Image {
  base: string;
  /** The folder that stands for `/`. */
  root: string;
  workdir: string;
  env: Record<string, string>;
  user?: string;
  entrypoint: string[];
  cmd: string[];
}

/** Whether a path reaches the builder, by a .dockerignore that excludes everything and then names what it lets in. */
async function readContext(context: string): Promise<(path: string) => boolean> {
  const [first, ...rest] = lines(await readFile(join(context, '.dockerignore'), 'utf8'));
  if (first !== '*' || !rest.every((line) => /^![\w./-]+$/.test(line))) throw new Error('Unknown .dockerignore syntax');
  return (path) => rest.some((line) => `${path}/`.startsWith(`${line.slice(1)}/`));
}

const lines = (text: string): string[] => text.split('\n').filter((line) => line.trim() && !line.startsWith('#'));

/** Follows a Dockerfile without Docker: each stage is a folder in `dir`, and RUN uses this machine's Node. */
export async function buildImage(context: string, dockerfile: string, dir: string): Promise<Image> {
  const inContext = await readContext(context);
  const stages = new Map<string, Image>();
  const args: Record<string, string> = {};
  let image!: Image;

  async function copy(words: string[]): Promise<void> {
    const from = words[0]!.startsWith('--from=') ? stages.get(words.shift()!.slice('--from='.length))! : undefined;
    const target = words.pop()!;
    for (const source of words) {
      if (!from && !inContext(source)) throw new Error(`.dockerignore keeps ${source} from the builder`);
      const path = join(from?.root ?? context, source);
      const into = target.endsWith('/') && (await stat(path)).isFile() ? basename(source) : '';
      const to = join(image.root, posix.resolve(image.workdir, target, into));
      // Moving spares a copy of node_modules. A second COPY of the same path would fail here, and not under Docker.
      await (from ? rename(path, to) : cp(path, to, { recursive: true }));
    }
  }

  for (const line of lines(await readFile(join(context, dockerfile), 'utf8'))) {
    const [instruction, ...words] = line.replace(/\$\{(\w+)\}/g, (_, name) => args[name]!).split(' ');
    const rest = words.join(' ');
    const pairs = Object.fromEntries(words.map((word) => word.split('=')));
    if (instruction === 'FROM') {
      const name = words[2] ?? 'final';
      image = { base: words[0]!, root: join(dir, name), workdir: '/', env: {}, entrypoint: [], cmd: [] };
      stages.set(name, image);
    } else if (instruction === 'WORKDIR') await mkdir(join(image.root, (image.workdir = rest)), { recursive: true });
    else if (instruction === 'COPY') await copy(words);
    else if (instruction === 'RUN') await runIn(join(image.root, image.workdir), 'sh', ['-c', rest]);
    else if (instruction === 'ARG') Object.assign(args, pairs);
    else if (instruction === 'ENV') Object.assign(image.env, pairs);
    else if (instruction === 'USER') image.user = rest;
    else if (instruction === 'ENTRYPOINT') image.entrypoint = JSON.parse(rest);
    else if (instruction === 'CMD') image.cmd = JSON.parse(rest);
    else if (instruction !== 'EXPOSE') throw new Error(`Unknown Dockerfile instruction: ${line}`);
  }
  return image;
}
