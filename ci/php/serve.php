<?php
// Starts the user's own copy of localzet Storage or GlobalData. Run it as `php serve.php start`.
declare(strict_types=1);

function fail(string $cause): void
{
    fwrite(STDERR, "$cause\n");
    exit(1);
}

require getenv('LOCKSTEP_AUTOLOADER');

[$server, $framework, $name] = [
    'localzet' => [localzet\Storage\Server::class, localzet\Server::class, 'localzet Server'],
    'globaldata' => [GlobalData\Server::class, Workerman\Worker::class, 'Workerman'],
][getenv('LOCKSTEP_PRODUCT')];
class_exists($server) || fail("the autoloader does not load $server");
function_exists('pcntl_fork') || fail('PHP ' . PHP_VERSION . " lacks the extension pcntl, which $name needs");

// The report shows this at its top.
file_put_contents(__DIR__ . '/versions.txt', sprintf(
    'PHP %s on %s %s, with memory_limit=%s and serialize_precision=%s.',
    PHP_VERSION,
    $name,
    defined("$framework::VERSION") ? $framework::VERSION : '',
    ini_get('memory_limit'),
    ini_get('serialize_precision')
));

new $server(getenv('LOCKSTEP_HOST') ?: '127.0.0.1', (int) getenv('LOCKSTEP_PORT'));
$framework::runAll();
