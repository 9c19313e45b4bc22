import { dirname, join } from 'node:path';
import { UserError } from '../../../lib/base/errors.ts';
import { shellWord } from '../../../lib/base/shell-word.ts';
import { folderWith } from '../../../lib/function-host/project.ts';
import { accountRules } from '../../../lib/manifest/rbac.ts';
import { loadForDeploy } from '../deploy/generate.ts';
import { say } from '../say.ts';
import { operatorFiles } from './chart/index.ts';
import { checkOperatorName, namesOf } from './chart/operator.ts';
import { dockerfile } from './dockerfile.ts';
import type { Files } from './files.ts';
import { addFunctions } from './functions.ts';
import { parseImage } from './image.ts';
import { writeOutput } from './output.ts';
import { readPackage } from './packages.ts';
import { addRuntime } from './runtime.ts';

export interface BuildFlags {
  image: string;
  out: string;
  name?: string;
}

/** `--name`, or else the last part of the project's package name, or of the image's repository. */
function operatorName(given: string | undefined, packageName: string | undefined, repository: string): string {
  // In Evenkeel's own checkout, the package's name is the platform's.
  const source = packageName && packageName !== 'evenkeel' ? packageName : repository;
  const name = given ?? source.replace(/^.*\//, '').toLowerCase().replace(/[._]+/g, '-');
  checkOperatorName(name);
  return name;
}

export async function build(paths: string[], flags: BuildFlags): Promise<void> {
  const { image, out } = flags;
  const { repository, tag } = parseImage(image);
  if (out === '') throw new UserError('--out is empty. Name a folder, or leave the flag out.');
  const functions = await loadForDeploy(paths, {}, false);
  const project = folderWith('package.json', dirname(functions[0]!.bundle.entry!));
  const name = operatorName(flags.name, project && readPackage(project).name, repository);

  const files: Files = new Map();
  const installs = addFunctions(files, functions, 'app/functions');
  await addRuntime(files, 'app');
  files.set('Dockerfile', { data: dockerfile(installs) });
  for (const [path, data] of operatorFiles({ name, image, functions })) files.set(path, { data });
  writeOutput(out, files);

  // An image cannot be tagged with a digest, and Helm takes a path with no leading dot for a repository's chart.
  const tagged = shellWord(tag ? `${repository}:${tag}` : repository);
  const chart = shellWord(join(out, 'chart').replace(/^(?!\.*\/)/, './'));
  say(`Wrote the operator ${name} to ${out}, with ${functions.map(({ manifest }) => manifest.name).join(', ')}. Next:`);
  say(`  docker build --tag ${tagged} ${shellWord(out)}`);
  say(`  docker push ${tagged}`);
  const needed = functions.flatMap(({ manifest }) => Object.keys(accountRules(manifest).namespaced));
  for (const namespace of new Set(needed.filter((each) => !/^(default|kube-.*)$/.test(each)))) {
    say(`  kubectl create namespace ${namespace}   # a function declares it, and the chart does not make it`);
  }
  say(`  helm upgrade --install ${name} ${chart} --namespace ${namesOf(name).namespace} --create-namespace --wait`);
}
