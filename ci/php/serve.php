<?php
// Starts the user's own copy of localzet Storage or GlobalData. Run it as `php serve.php start`.
declare(strict_types=1);

require getenv('LOCKSTEP_AUTOLOADER');

[$server, $framework] = [
    'localzet' => [localzet\Storage\Server::class, localzet\Server::class],
    'globaldata' => [GlobalData\Server::class, Workerman\Worker::class],
][getenv('LOCKSTEP_PRODUCT')];
if (!class_exists($server)) {
    fwrite(STDERR, "the autoloader does not load $server\n");
    exit(1);
}

new $server(getenv('LOCKSTEP_HOST') ?: '127.0.0.1', (int) getenv('LOCKSTEP_PORT'));
$framework::runAll();
