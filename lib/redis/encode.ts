export { toJson as encode } from '../base/deep-json.ts';
