import { DaemonSet } from 'evenkeel/kinds';
import { reloader } from './reloader.ts';

export default reloader(DaemonSet);
