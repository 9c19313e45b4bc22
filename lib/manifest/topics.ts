import { digest } from '../base/json.ts';

/** What is stored and shown in place of a topic that holds a Secret's value. */
export const hiddenTopic = (topic: string): string => `[redacted]#${digest(topic)}`;
