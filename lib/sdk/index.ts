// The public package. Every function process loads it, so it stays light: no CEL and no Kubernetes client.
export { z } from 'zod';
export { parseQuantity } from '../base/quantity.ts';
export { ApiError } from '../kube/api-error.ts';
export { defineFunction, type FunctionDefinition, type Result } from './define-function.ts';
export { defineResource } from './define-resource.ts';
export { readiness, type Readiness } from './readiness.ts';
export { TerminalError } from './terminal-error.ts';
export type { AdmissionContext, Admitted } from './admission.ts';
export type { Context } from './context.ts';
export type { Condition, Desired, Metadata, ObjectOf, Resource } from '../kinds/objects.ts';
