import { StatefulSet } from 'evenkeel/kinds';
import { reloader } from './reloader.ts';

export default reloader(StatefulSet);
