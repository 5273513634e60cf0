// The process behind Trial.role(). It never calls exit() after its work, so that a workload can time a natural exit.
const [module, name, args] = process.argv.slice(2);

process.on('disconnect', () => process.exit(1));
process.channel.unref();

try {
  const role = (await import(module))[name];
  process.send({ value: await role(JSON.parse(args), (value) => process.send({ value })) });
} catch (error) {
  process.send({ error: error.message });
}
