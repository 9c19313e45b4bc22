import { ConfigMap } from 'evenkeel/kinds';
import { replicator } from './replicator.ts';

export default replicator(ConfigMap);
