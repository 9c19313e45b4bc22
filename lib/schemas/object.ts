import { z } from '../sdk/index.ts';

type Field<T> = undefined extends T
  ? z.ZodOptional<z.ZodType<Exclude<T, undefined>, Exclude<T, undefined>>>
  : z.ZodType<T, T>;

/** A zod object, with `.extend()`, `.omit()` and the rest, whose values have the type `T`. */
export type ObjectSchema<T> = z.ZodObject<{ [K in keyof T]-?: Field<T[K]> }>;

/**
 * The type is stated, because inferring it for a Pod would slow every project's compiler down. Type and fields are
 * generated from one OpenAPI schema, so they agree.
 */
export function object<T>(fields: { [K in keyof T]?: z.ZodType }): ObjectSchema<T> {
  return z.object(fields as z.ZodRawShape) as unknown as ObjectSchema<T>;
}
